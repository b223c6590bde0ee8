//! What a pool tells about each run, and at its end.

use std::time::Duration;

use super::error::PoolErrorKind;
use crate::failure::Failure;
use crate::state::{Failed, KeyInfo, OutcomeKind, Stats};

/// A run that has ended, as an [`on_finish`](crate::PoolBuilder::on_finish) hook sees it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Run<'a, K> {
    /// The key that ran.
    pub key: &'a K,
    /// The number of the worker that ran it.
    pub worker: usize,
    /// The key's retry count when the run began.
    pub retries: u32,
    /// How long the handler took, in real time. In a batch, that is the time for all its keys.
    pub elapsed: Duration,
    /// The time from coming due to the hand-out, if the queue
    /// [times waits](crate::QueueBuilder::time_waits) or is watched by a collector.
    pub waited: Option<Duration>,
    /// What becomes of the key. This is a forecast: a removal after it changes what the stats count.
    pub outcome: Outcome<'a>,
}

/// How a [`Run`] ended.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Outcome<'a> {
    /// The handler returned `Ok`.
    Succeeded,
    /// It failed, and the key will run again.
    Retrying(&'a Failure),
    /// It failed permanently, or with its retries used up.
    GaveUp(&'a Failure),
    /// It failed too late for the [drain](crate::ThreadPool#a-drain) to try it again, so the key is kept for the [`Report`].
    Unfinished(&'a Failure),
    /// It put the key off until later.
    Postponed(&'a Failure),
    /// It would have been retried or postponed, had its key not been
    /// [removed](crate::Queue::remove) meanwhile.
    Removed(&'a Failure),
    /// It failed after it was [interrupted](crate::AddOptions::interrupt), or removed and added again. The
    /// key will run again as that add asked.
    Interrupted(&'a Failure),
}

impl<'a> Outcome<'a> {
    pub(super) fn of(kind: OutcomeKind, failure: &'a Failure) -> Option<Self> {
        Some(match kind {
            OutcomeKind::Halved => return None,
            OutcomeKind::Succeeded => Self::Succeeded,
            OutcomeKind::Permanent | OutcomeKind::RetriesUsedUp => Self::GaveUp(failure),
            OutcomeKind::Removed => Self::Removed(failure),
            OutcomeKind::Postponed => Self::Postponed(failure),
            OutcomeKind::Interrupted => Self::Interrupted(failure),
            OutcomeKind::Unfinished => Self::Unfinished(failure),
            OutcomeKind::Retrying => Self::Retrying(failure),
        })
    }
}

/// Where a pool is in its life, from [`ThreadPool::status`](crate::ThreadPool::status).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PoolStatus {
    /// A [check](crate::PoolBuilder::wait_for) has not passed yet, or every worker waits to try its `init`
    /// [again](crate::PoolBuilder::spawn_init).
    Starting,
    /// Workers take keys, unless the queue is paused.
    Running,
    /// The queue is closed, and threads are still at work.
    Stopping,
    /// All threads have ended.
    Stopped,
    /// An error has stopped the pool, or is stopping it. The call that ends the pool returns it.
    Failed(PoolErrorKind),
}

/// What was done and what was left when a pool ended.
///
/// [`Queue::restore`](crate::Queue::restore) brings its unfinished keys back. With the `serde` feature
/// they can be saved in between, as the manual's page `docs/recipes.md` shows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "the report lists the keys that were not finished"]
pub struct Report<K> {
    /// The keys still held, in the order of [`Queue::snapshot`](crate::Queue::snapshot).
    ///
    /// After a timeout that includes every key that still runs, even one that was removed or cancelled.
    pub unfinished: Vec<KeyInfo<K>>,
    /// The keys that a pool gave up, oldest first. The queue still has them, for
    /// [`take_failed`](crate::Queue::take_failed).
    pub failed: Vec<Failed<K>>,
    /// The queue's stats, of the same moment.
    pub stats: Stats,
    /// Whether [`shutdown_timeout`](crate::ThreadPool::shutdown_timeout) or
    /// [`finish_timeout`](crate::ThreadPool::finish_timeout) left threads running.
    pub timed_out: bool,
    /// How many more keys a pool gave up than `failed` has room for.
    pub(super) unlisted: u64,
    /// Whether a feed was cut off, or a `Task` gave its key up.
    pub(super) has_other_loss: bool,
}

impl<K> Report<K> {
    /// Whether all work was done: nothing is unfinished or has failed, and no
    /// [feed](crate::PoolBuilder::feed) was cut off by a shutdown.
    ///
    /// A failed key no longer counts once it is added again or [taken](crate::Queue::take_failed). A routine that hangs shows only in
    /// [`timed_out`](Self::timed_out).
    pub fn is_complete(&self) -> bool {
        self.unfinished.is_empty()
            && self.failed.is_empty()
            && self.unlisted == 0
            && !self.has_other_loss
    }
}
