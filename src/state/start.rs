//! Handing keys out.

use std::time::Duration;

use super::keys::KeyData;
use super::phase::{NextRun, Phase};
use super::ready::Share;
use super::runs::{RunId, RunRecord};
use super::store::Id;
use super::transition::Cause;
use super::{Stage, State};
use crate::time::{Now, Time};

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

impl<K> State<K> {
    /// Whether [`start`](Self::start) would hand out a key.
    pub fn can_start(&self) -> bool {
        self.ready.can_start() && self.stage != Stage::Halted
    }

    /// Hands out up to `most` keys, as `copy` copies them, and returns how many. Together they take
    /// one token of the run rate. With `per_group` they are of one group, and count once for it.
    #[inline]
    pub fn start<T>(
        &mut self,
        most: usize,
        per_group: bool,
        copy: impl Fn(&K) -> T,
        mut receive: impl FnMut(Started<T>),
        now: &Now<'_>,
    ) -> usize {
        self.ready.catch_up(now);
        if !self.can_start() {
            return 0;
        }
        // Only `running_for` needs this, unless runs are timed, and it may be a little too long.
        let since = if self.meter.is_timing() { now.get() } else { now.coarse() };
        let mut count = 0;
        while count < most {
            let Some(id) = self.ready.next_key(self.meter.runs_started()) else { break };
            let key = copy(&self.keys[id].key);
            receive(self.hand_out(id, key, Share::Own, since, now));
            count += 1;
            if per_group {
                count += self.start_riders(id, most - 1, &copy, &mut receive, since, now);
                break;
            }
        }
        self.ready.spend_run_token(now);
        count
    }

    /// Fills the batch that `first` has begun with up to `most` keys of its group, and returns how many.
    #[inline(never)]
    fn start_riders<T>(
        &mut self,
        first: Id,
        most: usize,
        copy: impl Fn(&K) -> T,
        mut receive: impl FnMut(Started<T>),
        since: Time,
        now: &Now<'_>,
    ) -> usize {
        let group = self.keys.group(first).expect("`per_group` needs groups");
        let is_oldest_first = self.ready.is_turn_of_oldest(self.meter.runs_started() - 1);
        for count in 0..most {
            let Some(id) = self.ready.next_key_of(group, is_oldest_first) else { return count };
            let key = copy(&self.keys[id].key);
            receive(self.hand_out(id, key, Share::Rider, since, now));
        }
        most
    }

    #[inline(always)]
    fn hand_out<T>(
        &mut self,
        id: Id,
        key: T,
        share: Share,
        since: Time,
        now: &Now<'_>,
    ) -> Started<T> {
        let KeyData { priority, retries } = self.keys.data(id);
        let run = self.runs.begin(RunRecord {
            key: id,
            number: self.meter.runs_started(),
            since,
            share,
            priority,
            retry_priority: priority,
            ..RunRecord::default()
        });
        let running = Phase::Running(NextRun::NotAsked);
        self.transition(id, Phase::Ready, running, Cause::Start(share), now);
        let (waited, interruptions) = (self.meter.waited(id, now), self.interruptions());
        Started { run, key, retries, priority, waited, interruptions }
    }
}
