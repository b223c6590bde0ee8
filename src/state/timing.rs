//! What happens as time passes.

use std::time::Duration;

use super::groups::Urgency;
use super::phase::Phase;
use super::{DelayReason, Stage, State};
use crate::time::{Now, Time};

/// How many keys one hold of the lock may visit, so that no thread waits long for it.
pub(crate) const KEYS_PER_LOCK: usize = 256;

/// What only takes memory once it has lapsed is swept at multiples of this, and so in bulk.
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);

impl<K> State<K> {
    /// The next moment at which [`catch_up`](Self::catch_up) has something to do.
    pub fn next_deadline(&self) -> Time {
        let run_rate = self.run_rate.as_ref().filter(|rate| rate.lacks_token);
        let run_token = run_rate.filter(|_| self.has_key_to_start());
        let sweep = self.groups.next_timer(Urgency::Sweep).map(|(at, _)| at);
        let sweep = sweep.into_iter().chain(self.cooldowns.first().map(|cooldown| cooldown.at));
        let deadlines = [
            self.schedule.next().filter(|_| !self.is_closed()).map(|due| due.at),
            self.groups.next_timer(Urgency::Prompt).filter(|_| self.may_run()).map(|(at, _)| at),
            self.paused_until.filter(|&end| self.will_end(end)),
            run_token.map(|rate| rate.bucket.next_token()),
            sweep.min().map(|at| at.round_up(SWEEP_INTERVAL)),
        ];
        deadlines.into_iter().flatten().min().unwrap_or(Time::NEVER)
    }

    /// Does some of what is due by `now`, and returns whether there may be more.
    pub fn catch_up(&mut self, now: &Now<'_>) -> bool {
        self.expire(KEYS_PER_LOCK, now) || self.sweep(now)
    }

    /// A request without a delay is due in the step that makes it, unless many others are due too.
    /// Then it comes after them, when the delay thread gets there.
    pub(super) fn expire_if_zero(&mut self, delay: Duration, now: &Now<'_>) {
        if delay.is_zero() && !self.is_behind {
            self.is_behind = self.expire(KEYS_PER_LOCK, now);
        }
    }

    /// Ends delays, pauses and waits for tokens, and returns whether it stopped at `most` of them.
    ///
    /// They take effect in the order of their times, each as of its own time. So the result is the
    /// same however late this is called. No key leaves, so no id changes and no user code is due.
    pub fn expire(&mut self, most: usize, now: &Now<'_>) -> bool {
        let time = now.get();
        if let Some(rate) = &mut self.run_rate {
            rate.update(time);
        }
        if self.paused_until.is_some_and(|end| self.has_lapsed(end, now)) {
            self.paused_until = None;
        }
        for _ in 0..most {
            let due = self.schedule.next().filter(|due| due.at <= time && !self.is_closed());
            let group = self.groups.next_timer(Urgency::Prompt).filter(|_| self.may_run());
            let limit = due.as_ref().map_or(time, |due| due.at);
            if let Some((at, group)) = group.filter(|&(at, _)| at <= limit) {
                self.update_group(group, &now.as_of(at));
                self.outbox.has_news = true;
            } else if let Some(due) = due {
                let group = self.group_of(due.id);
                if self.schedule.fire(&due, group, group.is_some_and(|g| self.groups[g].is_paused))
                {
                    if due.reason == DelayReason::Retry {
                        self.edit_data(due.id, |data| {
                            data.retries = data.retries.saturating_add(1)
                        });
                    }
                    self.make_due(due.id, &now.as_of(due.at));
                }
            } else {
                return false;
            }
        }
        true
    }

    /// Forgets some lapsed cooldowns and groups, and returns whether there may be more.
    fn sweep(&mut self, now: &Now<'_>) -> bool {
        for _ in 0..KEYS_PER_LOCK {
            let cooldown = self.cooldowns.first().filter(|cooldown| cooldown.at <= now.get());
            let group = self.groups.next_timer(Urgency::Sweep).filter(|&(at, _)| at <= now.get());
            if let Some(id) = cooldown.map(|cooldown| cooldown.id) {
                self.cooldowns.remove(id);
                if self.keys[id].phase == Phase::Cooling {
                    self.cooling -= 1;
                    self.forget(id);
                }
            } else if let Some((_, group)) = group {
                self.update_group(group, now);
            } else {
                return false;
            }
        }
        true
    }

    fn may_run(&self) -> bool {
        self.stage != Stage::Halted
    }
}
