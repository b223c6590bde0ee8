//! Handing a key out, and taking its verdict.

use std::time::Duration;

use super::{Id, Phase, Remains, Sequel, Stage, State};
use crate::time::Time;

/// How many keys [`State::look_ahead`] looks at, and so how often.
const LOOK_AHEAD: usize = 32;

/// Names a run from its hand-out to its verdict. It is not `Copy`, so a run ends once.
pub(crate) struct RunId(u32);

pub(super) struct Run {
    pub id: Id,
    pub priority: i32,
    /// Which hand-out this is.
    pub number: u64,
    pub since: Time,
}

/// A run as its taker sees it.
pub(crate) struct Started<T> {
    pub run: RunId,
    pub key: T,
    pub retries: u32,
    pub priority: i32,
}

#[derive(Clone, Copy)]
pub(crate) enum Verdict {
    Done,
    Requeue(Duration),
    Retry(Duration),
    Postpone(Duration),
    GiveUp,
    /// Like `GiveUp`, but counted apart.
    RetriesUsedUp,
}

impl<K> State<K> {
    /// Whether [`start`](Self::start) would hand out a key.
    #[inline]
    pub fn can_start(&self) -> bool {
        let paced = self.pace.as_ref().is_some_and(|pace| pace.waiting);
        self.ready.len() > 0 && self.stage != Stage::Halted && !paced
    }

    /// Whether the time given to [`start`](Self::start) has to be exact.
    #[inline]
    pub fn needs_exact_time(&self) -> bool {
        self.pace.is_some() || self.meter.is_timing()
    }

    /// Hands out the next key, as `copy` copies it.
    #[inline]
    pub fn start<T>(&mut self, copy: impl FnOnce(&K) -> T, now: Time) -> Option<Started<T>> {
        if let Some(pace) = &mut self.pace {
            pace.update(now);
        }
        if !self.can_start() {
            return None;
        }
        let number = self.meter.stats.started + 1;
        let id = self.ready.next(number)?;
        if number % LOOK_AHEAD as u64 == 0 {
            self.look_ahead(id);
        }
        let key = copy(&self.keys[id].key);

        self.ready.hand_out(id, self.lane(id));
        self.meter.started(id, now);
        if let Some(pace) = &mut self.pace {
            pace.spend(now);
        }
        let entry = &mut self.keys[id];
        entry.phase = Phase::Running(Sequel::Nothing);
        let (retries, priority) = (entry.retries, entry.priority);
        let run = RunId(self.runs.insert(Run { id, priority, number, since: now }) as u32);
        Some(Started { run, key, retries, priority })
    }

    /// Loads what finishing the next few keys will need. In a large table each of those is a cache
    /// miss, and misses that are made together are waited for together.
    #[inline(never)]
    fn look_ahead(&self, next: Id) {
        self.keys.warm(self.ready.lane_from(next).take(LOOK_AHEAD));
    }

    /// Whether the key of a run has been removed since it began.
    pub fn is_removed(&self, run: &RunId) -> bool {
        self.keys[self.runs[run.0 as usize].id].phase == Phase::Running(Sequel::Removed)
    }

    /// Ends a run. Returns the key if nothing asks for it any more.
    #[inline]
    pub fn finish(
        &mut self,
        run: RunId,
        verdict: Verdict,
        now: impl Fn() -> Time,
    ) -> Option<Remains<K>> {
        let run = self.runs.remove(run.0 as usize);
        let Phase::Running(sequel) = self.keys[run.id].phase else {
            unreachable!("the key of a run is running")
        };
        self.meter.finished(verdict, sequel == Sequel::Removed, run.since, &now);
        match (sequel, verdict) {
            (Sequel::Removed, _)
            | (Sequel::Nothing, Verdict::Done | Verdict::GiveUp | Verdict::RetriesUsedUp) => {
                Some(self.evict(run.id))
            }
            _ => {
                self.keep(&run, sequel, verdict, now);
                None
            }
        }
    }

    /// Puts back a key that its verdict, or an add during its run, wants run again.
    fn keep(&mut self, run: &Run, sequel: Sequel, verdict: Verdict, now: impl Fn() -> Time) {
        let id = run.id;
        let entry = &mut self.keys[id];
        if !matches!(verdict, Verdict::Retry(_) | Verdict::Postpone(_)) {
            entry.retries = 0;
        }
        if matches!(verdict, Verdict::Requeue(_) | Verdict::Retry(_) | Verdict::Postpone(_)) {
            entry.priority = entry.priority.max(run.priority);
        }
        entry.phase = Phase::Delayed;
        self.reruns_due -= usize::from(sequel == Sequel::Due);

        let delay = match (verdict, sequel) {
            (Verdict::Postpone(delay), _) => delay,
            (_, Sequel::Due) => return self.enqueue(id),
            (Verdict::Done | Verdict::GiveUp | Verdict::RetriesUsedUp, _) => return,
            (Verdict::Requeue(delay) | Verdict::Retry(delay), _) => delay,
        };
        let now = now();
        if let Verdict::Postpone(_) = verdict {
            entry.phase = Phase::Postponed;
            self.schedule.cancel(id);
        }
        match verdict {
            Verdict::Retry(_) => self.schedule.set_retry(id, now + delay),
            _ => self.schedule.set_timer(id, now + delay),
        }
        self.expire_if_zero(delay, now);
    }
}
