//! A pool's worker, as far as the queue can tell.

use std::sync::Arc;

use crate::failure::Verdict;
use crate::queue::{Dispatcher, RunHandle, Taken};
use crate::state::{Halving, OutcomeKind, RetryPolicy, RunResult, Started};

pub struct Worker {
    pool: Arc<Dispatcher<u32>>,
    number: usize,
    started: Option<Started>,
    results: Vec<RunResult<u32>>,
    taken: Taken<u32>,
}

impl Worker {
    pub fn new(pool: &Arc<Dispatcher<u32>>, number: usize) -> Self {
        let pool = Arc::clone(pool);
        Self { pool, number, started: None, results: Vec::new(), taken: Taken::new() }
    }

    /// Worker 0, with the keys that are ready first.
    pub fn busy(pool: &Arc<Dispatcher<u32>>) -> Self {
        let mut worker = Self::new(pool, 0);
        assert!(worker.take());
        worker
    }

    pub fn keys(&self) -> &[u32] {
        &self.taken.keys
    }

    /// The run of its first key.
    pub fn run(&self) -> RunHandle {
        RunHandle::new(self.started.unwrap(), 0)
    }

    /// Ends its runs, which succeed unless they were failed. Returns whether it got more keys.
    pub fn take(&mut self) -> bool {
        self.take_while(|| true)
    }

    pub fn take_while(&mut self, wanted: impl Fn() -> bool) -> bool {
        self.taken.clear();
        let ended = self.started.map(|started| started.handout);
        self.started =
            self.pool.exchange(self.number, ended, &mut self.results, wanted, &mut self.taken);
        self.started.is_some()
    }

    /// Ends its runs, and takes no more.
    pub fn leave(mut self) {
        assert!(!self.take_while(|| false));
    }

    /// Ends its runs, and lets all later ones succeed. Returns the size of each later batch.
    pub fn serve(mut self, wanted: impl Fn() -> bool) -> Vec<usize> {
        std::iter::from_fn(|| self.take_while(&wanted).then(|| self.keys().len())).collect()
    }

    /// Fails all its keys, and returns what is to become of the first.
    pub fn fail(&mut self, verdict: Verdict) -> OutcomeKind {
        self.fail_under(verdict, RetryPolicy::default())
    }

    pub fn halve(&mut self) {
        let policy = RetryPolicy { halving: Halving::Always, ..RetryPolicy::default() };
        assert!(self.fail_under(Verdict::Retry, policy) == OutcomeKind::Halved);
    }

    fn fail_under(&mut self, verdict: Verdict, policy: RetryPolicy) -> OutcomeKind {
        for (index, run) in (0..).zip(&self.taken.runs) {
            let mut result = RunResult::new(index, verdict, run.retries);
            result.is_shared = true;
            self.results.push(result);
        }
        self.pool.judge(self.started.unwrap().handout, &mut self.results, &policy);
        self.results[0].outcome
    }
}
