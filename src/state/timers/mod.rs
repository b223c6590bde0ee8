//! The schedules of the keys that wait, the tokens that retries wait for, and cooldowns.

mod cooldowns;
mod retry_turns;

use self::cooldowns::Cooldowns;
use self::retry_turns::RetryTurns;
use super::key::GroupId;
use super::schedule::{AtClose, Hold, Retry, RetryKind, Schedule};
use super::store::{ByKey, Column, Deadline, Heap, Id, Sparse, columns};
use crate::time::{Bucket, Rate, Time};

columns! {
    struct Columns {
        /// A waiting key has one deadline. It is filed by what a close does to it, so that a close need
        /// not look at the keys that it leaves.
        deadlines: [Heap; 3],
        /// Most schedules are [`plain`], and need no more than these two beside their deadline.
        second_time: Column<Time>,
        is_firm: Column<bool>,
        /// Every other schedule.
        schedules: Sparse<Schedule>,
        turns: RetryTurns,
        cooldowns: Cooldowns,
    }
}

pub(super) struct Timers {
    columns: Columns,
    /// The tokens of the retry rate.
    tokens: Option<Bucket>,
    /// Orders deadlines for the same moment.
    serial: u64,
    /// Set by every change, so that an unlock knows whether the next deadline may have moved.
    pub has_changed: bool,
}

impl Timers {
    pub fn new(retry_rate: Option<Rate>) -> Self {
        let tokens = retry_rate.map(Bucket::new);
        Self { columns: Columns::default(), tokens, serial: 0, has_changed: false }
    }

    pub fn deadline(&self, id: Id) -> Option<(AtClose, Deadline)> {
        let find = |kind| Some((kind, *self.heap(kind).get(id)?));
        find(AtClose::IsLeft).or_else(|| find(AtClose::Runs)).or_else(|| find(AtClose::GoesOn))
    }

    pub fn at_close(&self, id: Id) -> Option<AtClose> {
        self.deadline(id).map(|(kind, _)| kind)
    }

    pub fn heap(&self, kind: AtClose) -> &Heap {
        &self.columns.deadlines[kind as usize]
    }

    pub fn get(&self, id: Id) -> Schedule {
        let Some(deadline) = self.deadline(id) else { return Schedule::NONE };
        let Columns { schedules, second_time, is_firm, .. } = &self.columns;
        let plain = || plain(deadline, second_time.value(id), is_firm.value(id));
        schedules.get(id).copied().unwrap_or_else(plain)
    }

    pub fn set(&mut self, id: Id, schedule: Schedule) {
        let (kind, at, old) = (schedule.at_close(), schedule.deadline(), self.deadline(id));
        self.serial += 1;
        let serial = old.filter(|(_, old)| old.at == at).map_or(self.serial, |(_, old)| old.serial);
        let (deadline, columns) = (Deadline { at, serial, id }, &mut self.columns);
        if let Some((other, _)) = old.filter(|&(other, _)| other != kind) {
            columns.deadlines[other as usize].remove(id);
        }
        columns.deadlines[kind as usize].set(deadline);
        let second_time = schedule.retry.map_or(schedule.debounce_limit, |_| schedule.not_before);
        let is_firm = schedule.hold == Hold::Firm;
        if schedule != plain((kind, deadline), second_time, is_firm) {
            columns.schedules.set(id, schedule);
        } else {
            columns.schedules.take(id);
            if kind != AtClose::IsLeft {
                columns.second_time.set(id, second_time);
            }
            if kind == AtClose::GoesOn {
                columns.is_firm.set(id, is_firm);
            }
        }
        if schedule.retry.is_none_or(|retry| !retry.waits_for_token) {
            columns.turns.remove(id);
        }
        self.has_changed = true;
    }

    pub fn cancel(&mut self, id: Id) {
        self.columns.deadlines.iter_mut().for_each(|heap| heap.remove(id));
        self.columns.schedules.take(id);
        self.columns.turns.remove(id);
        self.has_changed = true;
    }

    /// Whether a schedule whose deadline has come must wait for a token: only its retry wants the key.
    pub fn needs_token(&self, schedule: &Schedule, now: Time) -> bool {
        self.tokens.is_some() && schedule.timer.min(schedule.added) > now
    }

    /// Groups take turns for the tokens. The keys of a queue without groups are one group here.
    pub fn wait_for_token(&mut self, deadline: Deadline, group: Option<GroupId>, is_paused: bool) {
        let schedule = self.get(deadline.id);
        let retry = schedule.retry.map(|retry| Retry { waits_for_token: true, ..retry });
        self.set(deadline.id, Schedule { retry, ..schedule });
        self.columns.turns.insert(group.unwrap_or_default(), deadline, is_paused);
    }

    /// When the next token is given, and to which key.
    pub fn next_token(&self) -> Option<(Time, Id)> {
        let (tokens, (_, id, wanted_at)) = (self.tokens.as_ref()?, self.columns.turns.next()?);
        Some((wanted_at.max(tokens.next_token()), id))
    }

    pub fn spend_next_token(&mut self) {
        if let (Some(tokens), Some((group, _, wanted_at))) =
            (&mut self.tokens, self.columns.turns.next())
        {
            // Spent as of then and not of now, so that looking late loses no tokens.
            tokens.spend(wanted_at);
            self.columns.turns.end_turn(group);
        }
    }

    pub fn turns_mut(&mut self) -> &mut RetryTurns {
        self.has_changed = true;
        &mut self.columns.turns
    }

    pub fn cooldowns(&self) -> &Cooldowns {
        &self.columns.cooldowns
    }

    pub fn cooldowns_mut(&mut self) -> &mut Cooldowns {
        self.has_changed = true;
        &mut self.columns.cooldowns
    }

    pub fn columns(&mut self) -> &mut dyn ByKey {
        &mut self.columns
    }
}

/// The schedule of a key that has nothing but a timer, a debounce, a postponement or a retry.
fn plain(
    (kind, Deadline { at, .. }): (AtClose, Deadline),
    second_time: Time,
    is_firm: bool,
) -> Schedule {
    match (kind, second_time) {
        (AtClose::IsLeft, _) => Schedule { timer: at, ..Schedule::NONE },
        (AtClose::Runs, debounce_limit) => Schedule { added: at, debounce_limit, ..Schedule::NONE },
        (AtClose::GoesOn, Time::NEVER) => Schedule::postponed_until(at),
        (AtClose::GoesOn, not_before) => {
            let retry = Some(Retry { at, kind: RetryKind::Counted, waits_for_token: false });
            let hold = if is_firm { Hold::Firm } else { Hold::Brief };
            Schedule { retry, not_before, hold, ..Schedule::NONE }
        }
    }
}
