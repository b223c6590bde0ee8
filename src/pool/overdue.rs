//! The runs that have a `run_timeout`, so that one which hangs is logged while it does.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::state::HandoutId;

/// The supervisor sleeps until the first deadline. All runs of a pool have the same timeout, so a new run
/// has to wake it only if it has no deadline at all.
#[derive(Default)]
pub(super) struct RunDeadlines {
    /// The run of each worker, until it ends or is logged.
    by_worker: BTreeMap<usize, (Instant, HandoutId)>,
    is_watched: bool,
}

impl RunDeadlines {
    /// Returns whether the supervisor has to be woken.
    pub fn begin(&mut self, worker: usize, deadline: Instant, handout: HandoutId) -> bool {
        self.by_worker.insert(worker, (deadline, handout));
        !std::mem::replace(&mut self.is_watched, true)
    }

    /// Returns whether the supervisor has not logged the run.
    pub fn end(&mut self, worker: usize) -> bool {
        self.by_worker.remove(&worker).is_some()
    }

    /// Gives each run that is overdue to `take`, once, and returns the next deadline.
    pub fn take_overdue(&mut self, mut take: impl FnMut(usize, HandoutId)) -> Option<Instant> {
        let now = Instant::now();
        self.by_worker.retain(|&worker, &mut (deadline, handout)| {
            if deadline <= now {
                take(worker, handout);
            }
            deadline > now
        });
        let next = self.by_worker.values().map(|&(deadline, _)| deadline).min();
        self.is_watched = next.is_some();
        next
    }
}
