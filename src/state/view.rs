//! What a queue tells about itself.

use std::time::Duration;

use super::{Id, Phase, State};
use crate::time::Time;

/// A queue's gauges and counters at one moment, from [`Queue::stats`](crate::Queue::stats).
///
/// Each held key is in exactly one of `ready`, `delayed` and `running`. Each ended run is in
/// exactly one of `succeeded`, `retried`, `given_up`, `postponed` and `cancelled`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Keys waiting for a worker.
    pub ready: usize,
    /// Keys waiting for a delay, a retry or the debounce.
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
    /// Runs that would have been retried or postponed, had their key not been removed meanwhile.
    pub cancelled: u64,
    /// Calls of [`Queue::remove`](crate::Queue::remove) that found their key.
    pub removed: u64,
}

/// Where a held key is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum KeyState {
    /// Waiting for a worker.
    Ready,
    /// Waiting for a delay, a retry or the debounce; or kept without a run because the queue closed.
    Delayed,
    /// Handed out, with no verdict yet.
    Running,
}

/// A held key, from [`Queue::snapshot`](crate::Queue::snapshot) or a [`Report`](crate::Report).
///
/// To restore a saved one, see [`AddOptions::retries`](crate::AddOptions::retries).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyInfo<K> {
    /// The key.
    pub key: K,
    /// Where it is.
    pub state: KeyState,
    /// How many retries have come due since it last succeeded.
    pub retries: u32,
    /// The priority of its current run, or else of its next.
    pub priority: i32,
    /// For a delayed key, what is left of its delay, not counting any wait for the retry rate.
    /// Otherwise zero.
    pub due_in: Duration,
    /// For a running key, the time since it was handed out, which may be a few milliseconds too
    /// long. Otherwise zero.
    pub running_for: Duration,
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

    /// Copies every key into `listing`.
    pub fn list(&self, Listing(listing): &mut Listing<K>, now: Time)
    where
        K: Clone,
    {
        let info = |id: Id, state| {
            let entry = &self.keys[id];
            let (key, retries, priority) = (entry.key.clone(), entry.retries, entry.priority);
            KeyInfo {
                key,
                state,
                retries,
                priority,
                due_in: Duration::ZERO,
                running_for: Duration::ZERO,
            }
        };
        listing.reserve(self.len());
        for (_, run) in &self.runs {
            let (priority, running_for) = (run.priority, now.since(run.since));
            let info = KeyInfo { priority, running_for, ..info(run.id, KeyState::Running) };
            listing.push((Order::Running(run.number), info));
        }
        for (id, entry) in self.keys.iter() {
            listing.push(match entry.phase {
                Phase::Running(_) => continue,
                Phase::Ready => (Order::Ready(self.ready.ticket(id)), info(id, KeyState::Ready)),
                Phase::Delayed | Phase::Postponed => {
                    let (at, ticket) =
                        self.schedule.soonest(id).expect("a delayed key has a request");
                    let info = KeyInfo { due_in: at.since(now), ..info(id, KeyState::Delayed) };
                    (Order::Delayed(at, ticket), info)
                }
            });
        }
    }
}
