//! `requeue_after` and `repeat_every`.

use std::time::Duration;

use super::judging::Fate;
use super::{Nanos, Reference, Run};
use crate::reach::Rule;
use crate::script::Key;

#[derive(Clone, Copy, Default)]
pub struct Periodic {
    pub requeue: Option<Nanos>,
    pub slots: Option<Slots>,
}

#[derive(Clone, Copy)]
pub struct Slots {
    pub period: Nanos,
    /// When the period was first asked for.
    origin: Nanos,
}

impl Slots {
    /// The first slot that is not past, and that a run which began at this time has not served.
    fn next(self, started: Nanos, now: Nanos) -> Nanos {
        let Some(passed) = (now - self.origin).checked_div(self.period) else { return now };
        let last = self.origin + passed * self.period;
        if last == now && last > started && passed > 0 { last } else { last + self.period }
    }
}

impl Reference {
    /// Of several calls in a run, the soonest holds.
    pub fn requeue_after(&mut self, key: Key, delay: Duration) {
        let asked = &mut self.run_mut(key).asked;
        asked.requeue = asked.requeue.into_iter().chain([delay.as_nanos()]).min();
    }

    /// Of several calls in a run, the last holds.
    pub fn repeat_every(&mut self, key: Key, period: Duration) {
        self.run_mut(key).asked.slots = Some(Slots { period: period.as_nanos(), origin: self.now });
    }

    /// Updates what the key has asked for, and returns when that wants it again.
    pub(super) fn go_on_repeating(
        &mut self,
        key: Key,
        run: &Run,
        fate: Fate,
        is_permanent: bool,
    ) -> Option<Nanos> {
        let (earlier, mut asked) = (std::mem::take(&mut self.held_mut(key).periodic), run.asked);
        if run.disowned || (fate == Fate::GivenUp && (is_permanent || self.is_job())) {
            let repeats = asked.slots.or(earlier.slots).is_some();
            self.reached.note_if(repeats && !run.disowned && !is_permanent, Rule::JobEndsRepeat);
            return None;
        }
        let period = |periodic: Periodic| periodic.slots.map(|slots| slots.period);
        if period(asked) == period(earlier) {
            self.reached.note_if(asked.slots.is_some(), Rule::SlotsStayFixed);
            asked.slots = earlier.slots;
        }
        if fate != Fate::Succeeded {
            let is_kept = asked.requeue.is_none() && earlier.requeue.is_some();
            self.reached.note_if(is_kept && fate == Fate::GivenUp, Rule::KeptRequeueAfterGivingUp);
            asked.requeue = asked.requeue.or(earlier.requeue);
            asked.slots = asked.slots.or(earlier.slots);
        }
        self.held_mut(key).periodic = asked;

        let slot = asked.slots.map(|slots| slots.next(run.started, self.now));
        if fate.is_final() {
            slot.into_iter().chain(asked.requeue.map(|delay| self.now + delay)).min()
        } else {
            // Where the work has to end, a failing key has only its retries.
            slot.filter(|_| !self.is_job() && !self.is_closed())
        }
    }
}
