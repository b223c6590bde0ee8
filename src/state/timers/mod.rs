//! Requests for keys to come due later, the tokens that retries wait for, and cooldowns.
//!
//! A key can have one request in each of three heaps. Whichever comes due first settles the others.

mod retry_turns;

use std::time::Duration;

use self::retry_turns::RetryTurns;
use super::keys::GroupId;
use super::rules::DelayReason;
use super::store::{ByKey, Column, Deadline, Heap, Id, columns};
use crate::time::{Bucket, Rate, Time};

/// A request, and when its next step is.
#[derive(Clone, Copy)]
pub(super) struct Due {
    pub request: Deadline<DelayReason>,
    pub at: Time,
    step: Step,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// The key comes due.
    Fire,
    /// The key takes a token that it has wanted since this moment, and comes due.
    Spend(Time),
    /// The backoff is over, so the key begins to wait for its group's turn at the tokens.
    JoinTurns,
}

impl Due {
    fn new(request: &Deadline<DelayReason>, step: Step) -> Self {
        Self { request: *request, at: request.at, step }
    }

    fn order(&self) -> (Time, bool, u64) {
        // All that want a token at one moment join the turns before one of them gets it.
        (self.at, self.step != Step::JoinTurns, self.request.serial)
    }
}

fn sooner(one: Option<Due>, other: Option<Due>) -> Option<Due> {
    match (one, other) {
        (Some(one), Some(other)) => Some(std::cmp::min_by_key(one, other, Due::order)),
        (one, other) => one.or(other),
    }
}

columns! {
    struct Columns {
        /// Timers and postponements.
        timers: Heap<DelayReason>,
        /// Debounces and waits for a cooldown. They are there only to spare runs, so a close ends them.
        sparing: Heap<DelayReason>,
        /// The latest moment to which a debounce may be pushed back.
        debounce_limit: Column<Time>,
        /// Retries and rate-limited adds, which need a token if there is a retry rate.
        retries: Heap<DelayReason>,
        /// Whether the retry leaves the retry count as it is.
        is_retry_free: Column<bool>,
        /// With both groups and a retry rate, a request moves here from `retries` after its backoff.
        turns: RetryTurns,
        /// When each key may run again, for those whose last run ended lately.
        cooldowns: Heap<()>,
    }
}

pub(super) struct Timers {
    columns: Columns,
    tokens: Option<Bucket>,
    has_groups: bool,
    /// The longest wait of a debounce.
    max_wait: Duration,
    /// Orders requests for the same moment.
    serial: u64,
}

impl Timers {
    pub fn new(retry_rate: Option<Rate>, has_groups: bool, max_wait: Duration) -> Self {
        let (columns, tokens) = (Columns::default(), retry_rate.map(Bucket::new));
        Self { columns, tokens, has_groups, max_wait, serial: 0 }
    }

    pub fn is_empty(&self) -> bool {
        let Columns { timers, sparing, retries, turns, cooldowns, .. } = &self.columns;
        timers.is_empty()
            && sparing.is_empty()
            && retries.is_empty()
            && turns.is_empty()
            && cooldowns.is_empty()
    }

    /// Merges a request into the one of its kind that the key may have.
    pub fn request(&mut self, id: Id, reason: DelayReason, now: Time, delay: Duration) {
        self.serial += 1;
        let mut new = Deadline { at: now + delay, serial: self.serial, id, detail: reason };
        let old_retry = self.retry_of(id).copied();
        let Columns { timers, sparing, debounce_limit, retries, turns, .. } = &mut self.columns;
        match reason {
            // Of two timers, the earlier holds.
            DelayReason::Timer if timers.get(id).is_some_and(|old| old.at <= new.at) => {}
            DelayReason::Timer | DelayReason::Postponed => timers.set(new),
            // Each add pushes a debounce back, up to the limit that the first one set.
            DelayReason::Debounce => {
                let old = sparing.get(id).map(|old| old.at);
                if old.is_none() {
                    debounce_limit.set(id, now + self.max_wait);
                }
                new.at = new.at.min(debounce_limit[id]);
                if old != Some(new.at) {
                    sparing.set(new);
                }
            }
            DelayReason::Cooldown => sparing.set(new),
            // Of two rate-limited adds the earlier holds, and neither overtakes a retry.
            DelayReason::RateLimit
                if old_retry.is_some_and(|old| old.detail != reason || old.at <= new.at) => {}
            DelayReason::RateLimit | DelayReason::Retry => {
                turns.remove(id);
                retries.set(new);
            }
        }
    }

    /// Forgets all of a key's requests.
    pub fn cancel(&mut self, id: Id) {
        self.columns.timers.remove(id);
        self.columns.sparing.remove(id);
        self.columns.retries.remove(id);
        self.columns.turns.remove(id);
        self.columns.is_retry_free.take(id);
    }

    /// Keeps the retry that a key has from counting.
    pub fn make_retry_free(&mut self, id: Id) {
        self.columns.is_retry_free.set(id, true);
    }

    /// Whether a request raises its key's retry count as it comes due.
    pub fn counts_as_retry(&self, request: &Deadline<DelayReason>) -> bool {
        request.detail == DelayReason::Retry && !self.columns.is_retry_free.value(request.id)
    }

    /// A key's soonest request, whatever the retry rate.
    pub fn soonest(&self, id: Id) -> Option<&Deadline<DelayReason>> {
        let requests =
            [self.columns.timers.get(id), self.columns.sparing.get(id), self.retry_of(id)];
        requests.into_iter().flatten().min_by_key(|request| request.order())
    }

    /// The time of the [`next`](Self::next) request. Every unlock asks, so it spares building that.
    #[inline]
    pub fn next_at(&self) -> Time {
        let Columns { timers, sparing, retries, turns, .. } = &self.columns;
        if self.tokens.is_some() && !(retries.is_empty() && turns.is_empty()) {
            return self.next().map_or(Time::NEVER, |due| due.at);
        }
        let first = |heap: &Heap<_>| heap.first().map_or(Time::NEVER, |request| request.at);
        first(timers).min(first(sparing)).min(first(retries))
    }

    /// The request whose time comes next.
    pub fn next(&self) -> Option<Due> {
        let Columns { timers, sparing, retries, turns, .. } = &self.columns;
        let fire = |request| Due::new(request, Step::Fire);
        let spend = |request, wanted_at: Time, tokens: &Bucket| Due {
            at: wanted_at.max(tokens.next_token()),
            ..Due::new(request, Step::Spend(wanted_at))
        };
        let retry = retries.first().map(|request| match &self.tokens {
            None => fire(request),
            Some(_) if self.has_groups => Due::new(request, Step::JoinTurns),
            Some(tokens) => spend(request, request.at, tokens),
        });
        let in_turn = self.tokens.as_ref().zip(turns.next());
        let in_turn =
            in_turn.map(|(tokens, (request, wanted_at))| spend(request, wanted_at, tokens));
        let fired = sooner(timers.first().map(fire), sparing.first().map(fire));
        sooner(fired, sooner(retry, in_turn))
    }

    /// Takes the step of the [`next`](Self::next) request, and returns whether its key is now due.
    pub fn step(&mut self, due: &Due, group: Option<GroupId>, is_group_paused: bool) -> bool {
        if let (Step::Spend(wanted_at), Some(tokens)) = (due.step, &mut self.tokens) {
            // Spent as of then and not of now, so that looking late loses no tokens.
            tokens.spend(wanted_at);
        }
        match (due.step, group) {
            (Step::Spend(_), Some(group)) => self.columns.turns.end_turn(group),
            (Step::JoinTurns, Some(group)) => {
                self.columns.retries.remove(due.request.id);
                self.columns.turns.insert(group, due.request, is_group_paused);
            }
            _ => {}
        }
        due.step != Step::JoinTurns
    }

    /// Keeps a paused group from getting tokens.
    pub fn skip_group(&mut self, group: GroupId) {
        self.columns.turns.skip(group);
    }

    pub fn stop_skipping_group(&mut self, group: GroupId, from: Time) {
        self.columns.turns.stop_skipping(group, from);
    }

    /// The next of the keys that wait for a debounce or a cooldown.
    pub fn first_sparing(&self) -> Option<Id> {
        self.columns.sparing.first().map(|request| request.id)
    }

    pub fn is_sparing(&self, id: Id) -> bool {
        self.columns.sparing.get(id).is_some()
    }

    pub fn begin_cooldown(&mut self, id: Id, until: Time) {
        self.columns.cooldowns.set(Deadline { at: until, serial: 0, id, detail: () });
    }

    /// When a key's cooldown ends. That may be past, if it has not been swept yet.
    #[inline]
    pub fn cooldown_end(&self, id: Id) -> Option<Time> {
        self.columns.cooldowns.get(id).map(|cooldown| cooldown.at)
    }

    pub fn first_cooldown(&self) -> Option<&Deadline<()>> {
        self.columns.cooldowns.first()
    }

    pub fn forget_cooldown(&mut self, id: Id) {
        self.columns.cooldowns.remove(id);
    }

    pub fn columns(&mut self) -> &mut dyn ByKey {
        &mut self.columns
    }

    fn retry_of(&self, id: Id) -> Option<&Deadline<DelayReason>> {
        self.columns.retries.get(id).or_else(|| self.columns.turns.get(id))
    }
}
