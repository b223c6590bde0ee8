//! What the handles, tasks and threads of one queue share.

use std::hash::Hash;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::waiters::Waiters;
use crate::failure::Verdict;
use crate::queue::batches::Batches;
use crate::queue::identity::Identity;
use crate::queue::label::{Labeller, hash_with};
use crate::signal::{Reaction, StopToken};
use crate::state::{Ending, Reading, Stage, State};
use crate::sync::{Condvar, Mutex};
use crate::time::{Backoff, Clock, Time};
use crate::util::contain::discard;
use crate::util::logging::{Text, emit};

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
    /// The count of new adds when the last `Report` was made. Only later ones can be unlisted.
    pub added_at_report: u64,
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
}

impl<K> Shared<K> {
    /// This calls user code, so not under the lock.
    pub fn hash<Q: Hash + ?Sized>(&self, key: &Q) -> u32 {
        hash_with(&self.hasher, key)
    }

    /// Asks the backoff, if the verdict needs it. This calls user code, so not under the lock.
    pub fn ending(&self, verdict: Verdict, retries: u32, is_given_up: bool) -> Ending {
        let backoff = match verdict {
            _ if is_given_up && self.strict_backoff => self.backoff.delay(0),
            Verdict::Retry | Verdict::RetryGroup | Verdict::Panic if !is_given_up => {
                self.backoff.delay(retries)
            }
            _ => Duration::ZERO,
        };
        Ending { backoff, ..Ending::of(verdict) }
    }
}

impl<K> Drop for Shared<K> {
    fn drop(&mut self) {
        let Inner { state, added_at_report, .. } = self.inner.get_mut();
        if let Some(reading) = self.final_reading.get() {
            reading.get_or_init(|| state.reading(&self.clock.now()));
        }
        let keys = (state.stats().added - *added_at_report).min(state.len() as u64);
        if keys > 0 {
            let queue = Text(&self.name);
            emit!(Warn, queue:%, keys; "{queue}: dropped with {keys} unfinished key(s) left behind");
        }
        state.take_keys().for_each(discard);
    }
}
