//! Which workers are without a state, and how long they wait for one.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::time::Backoff;

/// The wait before another `init`, after so many that failed in a row.
pub(super) fn wait_after(failures: u32) -> Duration {
    let doubling = Backoff::exponential(Duration::from_millis(50), Duration::from_secs(5));
    // So that the workers do not all knock at once at a server that has just come back.
    doubling.jitter(0.2).delay(failures - 1)
}

#[derive(Default)]
pub(super) struct Inits {
    /// The workers whose last try failed: its `init`, or the first run with its state.
    waiting: BTreeSet<usize>,
    /// The workers for whose next try the drain had no time. They are not replaced.
    left: BTreeSet<usize>,
    has_any_succeeded: bool,
}

impl Inits {
    pub fn succeeded(&mut self, worker: usize) {
        self.waiting.remove(&worker);
        self.has_any_succeeded = true;
    }

    pub fn failed(&mut self, worker: usize) {
        self.waiting.insert(worker);
    }

    pub fn leave(&mut self, worker: usize) {
        self.left.insert(worker);
    }

    pub fn has_left(&self, worker: usize) -> bool {
        self.left.contains(&worker)
    }

    pub fn are_all_waiting(&self, workers: usize) -> bool {
        self.waiting.range(..workers).count() == workers
    }

    /// Whether every worker has tried, and none has ever had a state.
    pub fn have_all_failed(&self, workers: usize) -> bool {
        !self.has_any_succeeded && self.are_all_waiting(workers)
    }
}
