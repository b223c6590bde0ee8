//! What a verdict means for its key.

use super::calling::Stop;
use super::closing::Stage;
use super::pacing::backoff;
use super::wait::Cost;
use super::{Nanos, Reference};
use crate::reach::Rule;
use crate::script::{Batching, GroupName, Key, Retries, Verdict};

pub const DEFAULT_RETRIES: u32 = 15;

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Succeeded,
    GivenUp,
    Postponed,
    /// It failed, and an interruption or a removal excuses that.
    Excused,
    Retried,
    Halved,
}

impl Fate {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::GivenUp)
    }
}

/// How one run ends.
pub struct End {
    pub key: Key,
    pub verdict: Verdict,
    pub stopped: Option<Stop>,
    /// Whether the failure is that of a whole batch.
    pub is_shared: bool,
    pub by_pool: bool,
    /// What its failure costs, even if the key is given up or halved.
    pub cost: Cost,
    pub fate: Fate,
}

impl End {
    pub fn new(key: Key, verdict: Verdict) -> Self {
        Self {
            key,
            verdict,
            stopped: None,
            is_shared: false,
            by_pool: false,
            cost: Cost::Nothing,
            fate: Fate::Succeeded,
        }
    }
}

impl Reference {
    /// Gives each run its fate. Returns the groups whose ready keys are to be given up as well.
    pub(super) fn judge(&mut self, ends: &mut [End], pool: Option<Batching>) -> Vec<GroupName> {
        let mut dead_hosts = Vec::new();
        for end in ends {
            end.fate = match end.verdict {
                Verdict::Done | Verdict::RequeueAfter(_) => Fate::Succeeded,
                Verdict::GiveUp => Fate::GivenUp,
                Verdict::Postpone(_) | Verdict::PostponeGroup(_) => Fate::Postponed,
                _ if self.is_excused(end) => Fate::Excused,
                _ => {
                    let cost = self.cost_of(end, pool, &mut dead_hosts);
                    end.cost = if self.run_of(end.key).disowned { Cost::Nothing } else { cost };
                    let is_used_up = end.cost == Cost::TooMuch;
                    let is_spared = is_used_up && self.stage == Stage::Draining;
                    self.reached.note_if(is_spared, Rule::DrainGivesNoKeyUp);
                    if is_used_up && !self.is_closed() { Fate::GivenUp } else { Fate::Retried }
                }
            };
        }
        dead_hosts
    }

    pub(super) fn retry_delay(&self, end: &End, retries: u32) -> Nanos {
        match end.verdict {
            Verdict::RetryAfter(delay) => delay.as_nanos(),
            _ => backoff(self.settings.backoff, retries).as_nanos(),
        }
    }

    /// A drain does not wait for a manual clock, so there only a retry with no delay is certain.
    pub(super) fn is_retry_certain(&self, end: &End) -> bool {
        let delay = self.retry_delay(end, self.run_of(end.key).handout.retries);
        self.stage == Stage::Open
            || (self.stage == Stage::Draining && delay == 0 && end.cost != Cost::TooMuch)
    }

    /// Nothing excuses a panic.
    fn is_excused(&mut self, end: &End) -> bool {
        let run = self.run_of(end.key);
        let is_new_key = run.disowned && !run.removed;
        let is_cut_short =
            run.interrupted && (end.stopped.is_some() || !self.settings.strict_backoff);
        self.reached.note_if(is_new_key && !run.interrupted, Rule::AddAfterRemoveIsNewKey);
        (is_new_key || is_cut_short) && !matches!(end.verdict, Verdict::Panic)
    }

    fn cost_of(&mut self, end: &End, pool: Option<Batching>, dead: &mut Vec<GroupName>) -> Cost {
        let retries = pool.map_or(Retries::Forever, |pool| pool.retries);
        let has_reached = |count| match retries {
            Retries::Default => count >= DEFAULT_RETRIES,
            Retries::AtMost(most) => count >= most,
            Retries::Forever => false,
        };
        if matches!(end.verdict, Verdict::RetryGroup) {
            let group = self.group_of(end.key);
            let Some(streak) = self.host_failed(end.key) else { return Cost::Nothing };
            if streak > 0 {
                let has_to_end = self.is_job() || retries != Retries::Default;
                if has_reached(streak) && retries == Retries::Default {
                    let rule = if has_to_end { Rule::JobGivesHostUp } else { Rule::ServiceWaits };
                    self.reached.note(rule);
                }
                if !(has_reached(streak) && has_to_end) {
                    return Cost::Nothing;
                }
                dead.extend(Some(group).filter(|group| !dead.contains(group)));
                return Cost::TooMuch;
            }
        }
        let is_used_up = has_reached(self.run_of(end.key).handout.retries);
        if is_used_up { Cost::TooMuch } else { Cost::OneRetry }
    }
}
