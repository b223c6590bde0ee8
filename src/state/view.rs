//! What a queue tells about itself.

use std::time::Duration;

use super::phase::{KeyData, Phase};
use super::store::Id;
use super::{DelayReason, State};
use crate::time::{Now, Time};

/// A queue's gauges and counters at one moment, from [`Queue::stats`](crate::Queue::stats).
///
/// Each held key is in exactly one of `ready`, `delayed` and `running`. Each ended run is in
/// exactly one of `succeeded`, `retried`, `given_up`, `postponed` and `cancelled`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Keys waiting for a worker, including those that a limit or a pause holds back.
    pub ready: usize,
    /// Keys waiting for a delay, a retry, the debounce or their cooldown.
    pub delayed: usize,
    /// Keys that have been handed out and have no verdict yet.
    pub running: usize,
    /// Adds that returned [`Added::New`](crate::Added::New).
    pub added: u64,
    /// Adds that returned [`Added::Merged`](crate::Added::Merged).
    pub merged: u64,
    /// Runs begun.
    pub started: u64,
    /// Runs that succeeded, with or without a requeue.
    pub succeeded: u64,
    /// Runs that failed and kept their key.
    pub retried: u64,
    /// Runs that failed for good: permanently, or with their retries used up.
    pub given_up: u64,
    /// Runs that put their key off until later.
    pub postponed: u64,
    /// Runs that failed because they were interrupted, and runs that would have been retried or
    /// postponed had their key not been removed meanwhile. A hook sees them as `Outcome::Interrupted`
    /// and `Outcome::Removed`.
    pub cancelled: u64,
    /// Calls of [`remove`](crate::Queue::remove) and [`cancel`](crate::Queue::cancel) that found their
    /// key.
    pub removed: u64,
}

/// Where a held key is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum KeyState {
    /// Waiting for a worker, or held back by a limit or a pause.
    Ready,
    /// Waiting for a [reason](DelayReason), or kept without a run because the queue closed.
    Delayed,
    /// Handed out, with no verdict yet.
    Running,
}

/// A held key, from [`Queue::info`](crate::Queue::info), a snapshot or a [`Report`](crate::Report).
///
/// [`Queue::restore`](crate::Queue::restore) brings it back. With the `serde` feature it can be
/// saved, and later releases read what was saved as JSON. Only `key` is required.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct KeyInfo<K> {
    /// The key.
    pub key: K,
    /// Where it is.
    #[cfg_attr(feature = "serde", serde(default = "ready"))]
    pub state: KeyState,
    /// How many retries have come due since it last succeeded.
    #[cfg_attr(feature = "serde", serde(default))]
    pub retries: u32,
    /// The priority of its current run, or else of its next.
    #[cfg_attr(feature = "serde", serde(default))]
    pub priority: i32,
    /// For a delayed key, what is left of its delay, not counting any wait for the retry rate or a
    /// cooldown that follows. Otherwise zero.
    #[cfg_attr(feature = "serde", serde(default))]
    pub due_in: Duration,
    /// For a delayed key, what `due_in` waits for. Otherwise `None`.
    #[cfg_attr(feature = "serde", serde(default))]
    pub delayed_by: Option<DelayReason>,
    /// For a running key, the time since it was handed out, which may be a few milliseconds too
    /// long. Otherwise zero.
    #[cfg_attr(feature = "serde", serde(default))]
    pub running_for: Duration,
}

fn ready() -> KeyState {
    KeyState::Ready
}

impl<K> KeyInfo<K> {
    /// A ready key, with no retries and priority 0. Set the fields that you saved, and
    /// [`restore`](crate::Queue::restore) it.
    pub fn new(key: K) -> Self {
        Self {
            key,
            state: ready(),
            retries: 0,
            priority: 0,
            due_in: Duration::ZERO,
            delayed_by: None,
            running_for: Duration::ZERO,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    Running(u64),
    Ready(u64),
    Delayed(Time, u64),
}

/// A snapshot in the making, so that it can be sorted outside the lock.
pub(crate) struct Listing<K>(Vec<(Order, KeyInfo<K>)>);

impl<K> Listing<K> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn sorted(mut self) -> Vec<KeyInfo<K>> {
        self.0.sort_unstable_by_key(|(order, _)| *order);
        self.0.into_iter().map(|(_, info)| info).collect()
    }
}

impl<K> State<K> {
    pub fn stats(&self) -> Stats {
        let (ready, running) = (self.ready.len(), self.runs.len());
        Stats { ready, running, delayed: self.len() - ready - running, ..self.meter.stats }
    }
}

/// These clone keys. A listing belongs to the caller, so that after a panic in a `Clone` the other
/// clones are dropped outside the lock.
impl<K: Clone> State<K> {
    pub fn info(&self, id: Id, now: &Now<'_>) -> KeyInfo<K> {
        self.describe(id, now).1
    }

    pub fn list(&self, Listing(listing): &mut Listing<K>, now: &Now<'_>) {
        listing.reserve(self.len());
        let held = self.keys.iter().filter(|(_, entry)| entry.phase != Phase::Cooling);
        listing.extend(held.map(|(id, _)| self.describe(id, now)));
    }

    pub fn list_running(&self, Listing(listing): &mut Listing<K>, now: &Now<'_>) {
        listing.extend(self.runs.iter().map(|(_, run)| self.describe(run.id, now)));
    }

    fn describe(&self, id: Id, now: &Now<'_>) -> (Order, KeyInfo<K>) {
        let KeyData { priority, retries } = self.data.value(id);
        let info = KeyInfo { retries, priority, ..KeyInfo::new(self.keys[id].key.clone()) };
        if self.keys[id].phase == Phase::Ready {
            (Order::Ready(self.ready.age(id)), info)
        } else if let Some(run) = self.run_of(id) {
            let run = &self.runs[run.0];
            let (priority, running_for) = (run.priority, now.get().since(run.since));
            let info = KeyInfo { state: KeyState::Running, priority, running_for, ..info };
            (Order::Running(run.number), info)
        } else {
            let due = self.schedule.soonest(id).expect("a delayed key has a request");
            let (due_in, delayed_by) = (due.at.since(now.get()), Some(due.reason));
            let info = KeyInfo { state: KeyState::Delayed, due_in, delayed_by, ..info };
            (Order::Delayed(due.at, due.serial), info)
        }
    }
}
