//! Requests for a key to become ready later.
//!
//! A key can have one request in each of four heaps. Whichever comes due first settles the others.

use std::time::Duration;

use super::groups::GroupId;
use super::retry_turns::RetryTurns;
use super::store::{Column, Deadline, Heap, Id};
use crate::time::{Bucket, Rate, Time};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Debounce {
    pub quiet: Duration,
    pub max_wait: Duration,
}

/// What a delayed key waits for, in [`KeyInfo::delayed_by`](crate::KeyInfo::delayed_by).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum DelayReason {
    /// An add with a delay, a requeue, or a worker's add after a close.
    Timer,
    /// The queue's [debounce](crate::QueueBuilder::debounce).
    Debounce,
    /// A [rate-limited add](crate::Queue::add_rate_limited).
    RateLimit,
    /// The retry of a run that failed.
    Retry,
    /// A [postponement](crate::Task::postpone), which adds do not overtake.
    Postponed,
    /// The rest of its [cooldown](crate::QueueBuilder::cooldown).
    Cooldown,
}

/// A reason that can fill the unused part of a page, without a `Default` in the public API.
#[derive(Clone, Copy, PartialEq)]
struct Reason(DelayReason);

impl Default for Reason {
    fn default() -> Self {
        Self(DelayReason::Timer)
    }
}

/// A request, and when it comes due.
pub(super) struct Due {
    pub id: Id,
    pub at: Time,
    pub serial: u64,
    pub reason: DelayReason,
    step: Step,
}

/// What is done with a request when its time comes.
#[derive(Clone, Copy)]
enum Step {
    Fire,
    /// It takes a token that it has wanted since this moment, and fires.
    Spend(Time),
    /// Its backoff is over, so it begins to wait for its group's turn at the tokens.
    JoinTurns,
}

impl Due {
    fn of(request: &Deadline<Reason>) -> Self {
        let Deadline { id, at, serial, detail: Reason(reason) } = *request;
        Self { id, at, serial, reason, step: Step::Fire }
    }

    fn order(&self) -> (Time, bool, u64) {
        // All that want a token at one moment join the turns before one of them gets it.
        (self.at, !matches!(self.step, Step::JoinTurns), self.serial)
    }
}

pub(super) struct Schedule {
    /// Timers and postponements.
    timers: Heap<Reason>,
    debounced: Heap<Reason>,
    /// The latest moment to which each deadline in `debounced` may be pushed back.
    debounce_limits: Column<Time>,
    /// Retries and rate-limited adds, which need a token if there is a retry rate.
    retries: Heap<Reason>,
    cooling: Heap<Reason>,
    tokens: Option<Bucket>,
    /// Only with both groups and a retry rate. A request is here or in `retries`, never in both.
    turns: Option<Box<RetryTurns<Reason>>>,
    serial: u64,
    /// Set by every change, for the owner to clear.
    pub has_changed: bool,
}

impl Schedule {
    pub fn new(retry_rate: Option<Rate>, has_groups: bool) -> Self {
        Self {
            timers: Heap::default(),
            debounced: Heap::default(),
            debounce_limits: Column::default(),
            retries: Heap::default(),
            cooling: Heap::default(),
            tokens: retry_rate.map(Bucket::new),
            turns: (retry_rate.is_some() && has_groups).then(Box::default),
            serial: 0,
            has_changed: false,
        }
    }

    /// Of two timers, the earlier holds.
    pub fn set_timer(&mut self, id: Id, at: Time) {
        if self.timers.get(id).is_none_or(|old| at < old.at) {
            let request = self.request(id, at, DelayReason::Timer);
            self.timers.set(request);
        }
    }

    pub fn set_postponed(&mut self, id: Id, at: Time) {
        let request = self.request(id, at, DelayReason::Postponed);
        self.timers.set(request);
    }

    pub fn set_cooldown(&mut self, id: Id, at: Time) {
        let request = self.request(id, at, DelayReason::Cooldown);
        self.cooling.set(request);
    }

    /// Each add pushes the deadline back, up to the limit that the first one set.
    pub fn set_debounce(&mut self, id: Id, now: Time, debounce: Debounce) {
        let old = self.debounced.get(id).map(|old| old.at);
        if old.is_none() {
            self.debounce_limits.set(id, now + debounce.max_wait);
        }
        let at = self.debounce_limits[id].min(now + debounce.quiet);
        if old != Some(at) {
            let request = self.request(id, at, DelayReason::Debounce);
            self.debounced.set(request);
        }
    }

    /// Of two rate-limited adds the earlier holds, but neither overtakes a retry.
    pub fn set_rate_limited(&mut self, id: Id, at: Time) {
        let old = self.retry_of(id);
        if old.is_none_or(|old| old.detail.0 == DelayReason::RateLimit && at < old.at) {
            self.replace_retry(id, at, DelayReason::RateLimit);
        }
    }

    /// A retry replaces a rate-limited add.
    pub fn set_retry(&mut self, id: Id, at: Time) {
        self.replace_retry(id, at, DelayReason::Retry);
    }

    /// Forgets all of a key's requests.
    pub fn cancel(&mut self, id: Id) {
        self.heaps().into_iter().for_each(|heap| heap.remove(id));
        if let Some(turns) = &mut self.turns {
            turns.remove(id);
        }
        self.has_changed = true;
    }

    /// A key's soonest request, whatever the retry rate.
    pub fn soonest(&self, id: Id) -> Option<Due> {
        let requests =
            [self.timers.get(id), self.debounced.get(id), self.retry_of(id), self.cooling.get(id)];
        requests.into_iter().flatten().min_by_key(|request| request.order()).map(Due::of)
    }

    /// The request whose time comes next.
    pub fn next(&self) -> Option<Due> {
        let firsts = [self.timers.first(), self.debounced.first(), self.cooling.first()];
        let plain = firsts.into_iter().flatten().min_by_key(|request| request.order());
        let with_token = |request, wanted_at: Time| match &self.tokens {
            Some(tokens) => Due {
                at: wanted_at.max(tokens.next_token()),
                step: Step::Spend(wanted_at),
                ..Due::of(request)
            },
            None => Due::of(request),
        };
        let retry = self.retries.first().map(|request| match self.turns {
            Some(_) => Due { step: Step::JoinTurns, ..Due::of(request) },
            None => with_token(request, request.at),
        });
        let in_turn = self.turns.as_ref().and_then(|turns| turns.next());
        let in_turn = in_turn.map(|(request, wanted_at)| with_token(request, wanted_at));
        [plain.map(Due::of), retry, in_turn].into_iter().flatten().min_by_key(Due::order)
    }

    /// Takes the step of the [`next`](Self::next) request, and returns whether its key is now due.
    /// If so, the caller goes on to [`cancel`](Self::cancel) the key's requests.
    pub fn fire(&mut self, due: &Due, group: Option<GroupId>, is_paused: bool) -> bool {
        self.has_changed = true;
        if let (Step::Spend(wanted_at), Some(tokens)) = (due.step, &mut self.tokens) {
            // Spent as of then and not of now, so that looking late loses no tokens.
            tokens.spend(wanted_at);
        }
        let (Some(turns), Some(group)) = (&mut self.turns, group) else { return true };
        match due.step {
            Step::Fire => {}
            Step::Spend(_) => turns.end_turn(group),
            Step::JoinTurns => {
                let request = *self.retries.get(due.id).expect("the request is next");
                self.retries.remove(due.id);
                turns.insert(group, request, is_paused);
                return false;
            }
        }
        true
    }

    /// Keeps a paused group from getting tokens.
    pub fn skip_group(&mut self, group: GroupId) {
        if let Some(turns) = &mut self.turns {
            turns.skip(group);
            self.has_changed = true;
        }
    }

    pub fn stop_skipping_group(&mut self, group: GroupId, from: Time) {
        if let Some(turns) = &mut self.turns {
            turns.stop_skipping(group, from);
            self.has_changed = true;
        }
    }

    pub fn first_debounced_or_cooling(&self) -> Option<Id> {
        let firsts = [self.debounced.first(), self.cooling.first()].into_iter().flatten();
        firsts.min_by_key(|request| request.order()).map(|request| request.id)
    }

    pub fn renumber(&mut self, from: Id, to: Id) {
        self.heaps().into_iter().for_each(|heap| heap.renumber(from, to));
        self.debounce_limits.renumber(from, to);
        if let Some(turns) = &mut self.turns {
            turns.renumber(from, to);
        }
    }

    pub fn truncate(&mut self, end: Id) {
        self.heaps().into_iter().for_each(|heap| heap.truncate(end));
        self.debounce_limits.truncate(end);
    }

    fn heaps(&mut self) -> [&mut Heap<Reason>; 4] {
        [&mut self.timers, &mut self.debounced, &mut self.retries, &mut self.cooling]
    }

    fn retry_of(&self, id: Id) -> Option<&Deadline<Reason>> {
        self.retries.get(id).or_else(|| self.turns.as_ref()?.get(id))
    }

    fn replace_retry(&mut self, id: Id, at: Time, reason: DelayReason) {
        if let Some(turns) = &mut self.turns {
            turns.remove(id);
        }
        let request = self.request(id, at, reason);
        self.retries.set(request);
    }

    fn request(&mut self, id: Id, at: Time, reason: DelayReason) -> Deadline<Reason> {
        self.has_changed = true;
        self.serial += 1;
        Deadline { at, serial: self.serial, id, detail: Reason(reason) }
    }
}
