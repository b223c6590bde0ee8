//! Which key is handed out next, and when a batch is.

use std::time::Duration;

use super::phase::{KeyData, NextRun, Phase};
use super::store::Id;
use super::{RunId, Stage, State};
use crate::time::{Bucket, Now, Rate, Time};

pub(super) struct Run {
    /// The key.
    pub id: Id,
    /// Which hand-out this is.
    pub number: u64,
    pub since: Time,
    pub priority: i32,
    /// The least priority of the key's retry or requeue.
    pub retry_priority: i32,
    /// Whether `set_priority` was called during this run.
    pub has_chosen_priority: bool,
    pub is_interrupted: bool,
}

/// A run as its taker sees it.
pub(crate) struct Started<T> {
    pub run: RunId,
    pub key: T,
    pub retries: u32,
    pub priority: i32,
    /// How long the key was due, if the queue times that.
    pub waited: Option<Duration>,
    /// How many runs had been interrupted before this one began.
    pub interruptions: u64,
}

/// How long a pool waits for a full batch.
#[derive(Clone, Copy)]
pub(crate) struct Linger {
    pub max_keys: usize,
    pub at_most: Duration,
    pub pool_started: Time,
}

/// The limit that `run_rate` puts on hand-outs.
pub(super) struct RunRate {
    pub bucket: Bucket,
    /// Whether there was no token when the time was last seen.
    pub lacks_token: bool,
}

impl RunRate {
    pub fn new(rate: Rate) -> Self {
        Self { bucket: Bucket::new(rate), lacks_token: false }
    }

    pub fn update(&mut self, now: Time) {
        self.lacks_token = !self.bucket.has_token(now);
    }
}

impl<K> State<K> {
    /// How many ready keys are in groups that nothing holds back.
    pub(super) fn startable(&self) -> usize {
        self.ready.len() - self.groups.held_back().ready
    }

    /// Whether a key could start, but for the run rate.
    pub(super) fn has_key_to_start(&self) -> bool {
        self.startable() > 0 && self.stage != Stage::Halted && !self.is_paused()
    }

    /// Whether [`start`](Self::start) would hand out a key.
    pub fn can_start(&self) -> bool {
        self.has_key_to_start() && self.run_rate.as_ref().is_none_or(|rate| !rate.lacks_token)
    }

    pub fn add_lingering_pool(&mut self) {
        self.ready.add_lingering_pool();
    }

    pub fn remove_lingering_pool(&mut self) {
        self.ready.remove_lingering_pool();
    }

    /// From when a lingering pool may take its batch, if nothing else happens.
    pub fn batch_due_at(&self, linger: &Linger) -> Time {
        if !self.has_key_to_start() {
            return Time::NEVER;
        }
        // In these cases there is no point in waiting for more keys.
        let is_full = self.startable() >= linger.max_keys || self.len() >= self.capacity;
        if is_full || self.close_when_idle || self.is_closed() {
            return Time::ZERO;
        }
        let listed = self.ready.listed() - self.groups.held_back().listed;
        // A key that is not listed by age was ready before any pool lingered.
        let oldest = self.oldest_startable().filter(|_| listed == self.startable());
        oldest.map_or(Time::ZERO, |id| self.ready.since(id)).max(linger.pool_started)
            + linger.at_most
    }

    /// Hands out up to `most` keys, as `copy` copies them, and returns whether there were any.
    /// Together they take one token of the run rate.
    pub fn start<T>(
        &mut self,
        most: usize,
        copy: impl Fn(&K) -> T,
        mut receive: impl FnMut(Started<T>),
        now: &Now<'_>,
    ) -> bool {
        if let Some(rate) = &mut self.run_rate {
            rate.update(now.get());
        }
        if !self.can_start() {
            return false;
        }
        // Only `running_for` needs this, unless runs are timed, and it may be a little too long.
        let since = if self.needs_exact_time() { now.get() } else { now.coarse() };
        for _ in 0..most {
            let Some(id) = self.next_key() else { break };
            receive(self.hand_out(id, &copy, since, now));
        }
        if let Some(rate) = &mut self.run_rate {
            rate.bucket.spend(now.get());
            rate.update(now.get());
        }
        true
    }

    fn needs_exact_time(&self) -> bool {
        self.meter.is_timing() || self.groups.has_default_rate()
    }

    fn next_key(&self) -> Option<Id> {
        let number = self.meter.stats.started + 1;
        match self.settings.serve_oldest_every {
            Some(every) if number % u64::from(every) == 0 => self.oldest_startable(),
            _ if self.settings.has_groups => self.groups.next_in_turn()?.lanes.first(),
            _ => self.lanes.first(),
        }
    }

    fn oldest_startable(&self) -> Option<Id> {
        if self.settings.has_groups {
            self.groups.with_oldest_key()?.lanes.oldest_listed()
        } else {
            self.lanes.oldest_listed()
        }
    }

    fn hand_out<T>(
        &mut self,
        id: Id,
        copy: &impl Fn(&K) -> T,
        since: Time,
        now: &Now<'_>,
    ) -> Started<T> {
        let entry = &mut self.keys[id];
        debug_assert_eq!(entry.phase, Phase::Ready);
        let key = copy(&entry.key);
        entry.phase = Phase::Running(NextRun::NotAsked);

        let waited = self.meter.started(id, since);
        let number = self.meter.stats.started;
        let KeyData { priority, retries } = self.data.value(id);
        match self.group_of(id) {
            None => self.ready.remove(&mut self.lanes, id, priority),
            Some(group) => self.start_in_group(group, id, priority, now),
        }
        let run = self.runs.insert(Run {
            id,
            number,
            since,
            priority,
            retry_priority: priority,
            has_chosen_priority: false,
            is_interrupted: false,
        });
        self.run_of.set(id, run);
        if !self.tickets.is_empty() {
            self.give_tickets_to_run(id);
        }
        Started {
            run: RunId(run),
            key,
            retries,
            priority,
            waited,
            interruptions: self.interruptions(),
        }
    }
}
