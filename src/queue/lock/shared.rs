//! What the handles, tasks and threads of one queue share.

use std::hash::Hash;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::waiters::Waiters;
use crate::queue::identity::Identity;
use crate::queue::label::{Labeller, hash_with};
use crate::signal::{Reaction, StopToken};
use crate::state::{Reading, Stage, State};
use crate::sync::{Condvar, Mutex};
use crate::time::{Backoff, Clock, Time};
use crate::util::contain::discard;
use crate::util::logging::{Text, emit};

/// How a pool takes batches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Batches {
    pub max_keys: usize,
    pub linger: Duration,
    pub per_group: bool,
}

pub(crate) struct Shared<K> {
    pub identity: Identity,
    pub name: String,
    pub clock: Clock,
    pub backoff: Backoff,
    pub strict_backoff: bool,
    pub hasher: ahash::RandomState,
    pub labeller: Option<Box<dyn Labeller<K>>>,
    /// Fires when the queue closes in any way. Firing it closes the queue.
    pub closed: StopToken,
    /// Fires when the queue stops handing out keys. Firing it does that.
    pub halted: StopToken,
    /// Kept alive here, for the two tokens.
    pub _reactions: [Arc<Reaction>; 2],
    /// How many runs have been interrupted. While it stays the same, no run needs to ask.
    pub interruptions: AtomicU64,
    pub delay_thread: Condvar,
    /// Where a queue that is watched leaves its last reading.
    pub final_reading: OnceLock<Arc<OnceLock<Reading>>>,
    /// Padded, so that writing it does not evict the fields above from other cores.
    pub inner: CachePadded<Mutex<Inner<K>>>,
}

pub(crate) struct Inner<K> {
    pub state: State<K>,
    pub waiters: Waiters,
    /// When the delay thread will next look at the deadlines. `None` unless it is asleep.
    pub alarm: Option<Time>,
    /// The stage that the tokens show.
    pub announced: Stage,
    /// How many workers all pools have.
    pub workers: usize,
    /// How many pools there are, and how many of those have lost all their workers in a drain.
    pub pools: usize,
    pub pools_without_workers: usize,
    /// The settings that all its pools share, while there are any, if they take batches `per_group`.
    pub per_group: Option<Batches>,
    /// The count of new adds when the held keys were last reported or logged.
    added_at_report: u64,
    /// Whether the last handle is gone.
    pub is_abandoned: bool,
}

impl<K> Inner<K> {
    pub fn new(state: State<K>) -> Self {
        Self {
            state,
            waiters: Waiters::default(),
            alarm: None,
            announced: Stage::Open,
            workers: 0,
            pools: 0,
            pools_without_workers: 0,
            per_group: None,
            added_at_report: 0,
            is_abandoned: false,
        }
    }

    /// Counts the held keys as reported, and returns how many of them were not yet.
    pub fn mark_as_reported(&mut self) -> u64 {
        let added = self.state.stats().added;
        (added - std::mem::replace(&mut self.added_at_report, added)).min(self.state.len() as u64)
    }
}

impl<K> Shared<K> {
    /// This calls user code, so not under the lock.
    pub fn hash<Q: Hash + ?Sized>(&self, key: &Q) -> u32 {
        hash_with(&self.hasher, key)
    }

    /// Says that so many keys are lost to the program, if there are any.
    pub fn log_unreported(&self, what: &str, keys: u64) {
        if keys > 0 {
            let queue = Text(&self.name);
            emit!(Error, queue:%, keys; "{queue}: {what} with {keys} unfinished key(s) left behind");
        }
    }
}

impl<K> Drop for Shared<K> {
    fn drop(&mut self) {
        let inner = self.inner.get_mut();
        if let Some(reading) = self.final_reading.get() {
            reading.get_or_init(|| inner.state.reading(&self.clock.now()));
        }
        let keys = inner.mark_as_reported();
        self.log_unreported("dropped", keys);
        self.inner.get_mut().state.take_keys().for_each(discard);
    }
}
