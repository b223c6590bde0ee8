//! The worker loop: take a key or a batch, call the handler, give the verdicts.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use log::Level;

use super::announce::{Announcer, Subject};
use super::batch_context::BatchContext;
use super::control::{Control, Event};
use super::health::Health;
use super::policy::Policy;
use super::span;
use crate::failure::Failure;
use crate::queue::Taken;
use crate::state::{HandoutId, RunResult, Started};
use crate::util::logging;
use crate::util::panic::{Panic, catch};

/// Between batches, a worker keeps room for no more keys than this.
const KEPT: usize = 1024;

pub(super) struct Worker<'w, K> {
    pub control: &'w Control<K>,
    pub number: usize,
    pub announcer: Announcer<'w, K>,
    pub policy: &'w Policy<'w, K>,
    pub health: Health,
    /// The keys that it has, and the results that it will end them with.
    pub taken: Taken<K>,
    pub results: Vec<RunResult<K>>,
}

/// A call of the handler that has returned.
pub(super) struct Call {
    pub handout: HandoutId,
    pub result: Result<Result<(), Failure>, Panic>,
    /// `None` if nobody is to be told of a success.
    pub elapsed: Option<Duration>,
    pub is_overdue: bool,
}

impl<'w, K: Clone + Debug> Worker<'w, K> {
    pub fn new(control: &'w Control<K>, policy: &'w Policy<'w, K>, number: usize) -> Self {
        let announcer =
            Announcer { queue: control.queue().name(), worker: number, hooks: &policy.on_finish };
        let (health, taken, results) = (Health::default(), Taken::new(), Vec::new());
        Self { control, number, announcer, policy, health, taken, results }
    }

    /// Runs keys until the queue is drained, this worker is surplus, or its state has to be replaced.
    ///
    /// A pool of single keys has batches of one.
    pub fn serve(
        &mut self,
        mut handler: impl FnMut(&[K], &BatchContext<K>) -> Result<(), Failure>,
    ) {
        let (control, number) = (self.control, self.number);
        let mut context = BatchContext::new(control.queue(), number, self.policy.takes_batches);
        let mut ended = None;
        loop {
            let is_usable = self.health.is_usable();
            let wanted = || is_usable && number < control.workers();
            let Some(started) = control.dispatcher.exchange(
                number,
                ended,
                &mut self.results,
                wanted,
                &mut self.taken,
            ) else {
                return;
            };
            ended = self.run(started, &mut context, &mut handler);
            self.taken.clear();
            if self.policy.takes_batches {
                context.clear();
                self.taken.keys.shrink_to(KEPT);
                self.taken.runs.shrink_to(KEPT);
            }
        }
    }

    /// Calls the handler, and tells the log and the hooks. Returns the hand-out that is now to be ended.
    #[inline(always)]
    fn run(
        &mut self,
        started: Started,
        context: &mut BatchContext<K>,
        handler: impl FnOnce(&[K], &BatchContext<K>) -> Result<(), Failure>,
    ) -> Option<HandoutId> {
        let (keys, handout) = (&self.taken.keys[..], started.handout);
        let deadline = self.policy.run_timeout.and_then(|timeout| self.watch(handout, timeout));
        context.begin(started, &self.taken.runs[..keys.len()], deadline);
        let _span = span::enter(&self.announcer, self.policy.takes_batches, &self.taken);
        // Reading the clock is a large part of a short run, so it is done only if someone may ask.
        let is_observed = !self.policy.on_finish.is_empty() || logging::enabled(Level::Debug);
        let start = is_observed.then(Instant::now);

        let result = if keys.is_empty() { Ok(Ok(())) } else { catch(|| handler(keys, context)) };

        let elapsed = start.map(|start| start.elapsed());
        let is_overdue = deadline.is_some_and(|deadline| self.stop_watching(deadline));
        let is_plain = !(is_observed
            || is_overdue
            || context.is_touched()
            || self.taken.clone_panic.is_some());
        match result {
            Ok(Ok(())) if is_plain => {
                self.health.succeeded();
                Some(handout)
            }
            result => self.conclude(Call { handout, result, elapsed, is_overdue }, context),
        }
    }

    /// What a line about the whole call is about.
    pub fn subject(&self) -> Subject<'_, K> {
        let keys = &self.taken.keys;
        if self.policy.takes_batches {
            Subject::Batch(keys.len())
        } else {
            Subject::Key(keys.first())
        }
    }

    /// Returns the run's deadline, if an `Instant` can express it.
    fn watch(&self, handout: HandoutId, timeout: Duration) -> Option<Instant> {
        let deadline = Instant::now().checked_add(timeout)?;
        if self.control.deadlines.lock().begin(self.number, deadline, handout) {
            self.control.send(Event::RunHasDeadline);
        }
        Some(deadline)
    }

    /// Returns whether the run is overdue.
    fn stop_watching(&self, deadline: Instant) -> bool {
        let is_unlogged = self.control.deadlines.lock().end(self.number);
        let is_overdue = deadline <= Instant::now();
        if is_overdue && is_unlogged {
            self.announcer.log_overdue(self.taken.keys.first(), self.taken.runs.len());
        }
        is_overdue
    }
}
