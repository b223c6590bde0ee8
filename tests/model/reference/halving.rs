//! Whether the failure of a whole batch halves it.

use super::Reference;
use super::calling::Stop;
use super::judging::{DEFAULT_RETRIES, End, Fate};
use super::wait::Cost;
use crate::reach::Rule;
use crate::script::{Retries, Verdict};

/// After so many failed halves in a row, the sink counts as dead.
const DEAD_SINK: u32 = 32;

impl Reference {
    /// Changes the fate of the keys that share this failure, if it halves their batch.
    pub(super) fn halve(
        &mut self,
        ends: &mut [End],
        verdict: Verdict,
        stopped: Option<Stop>,
        blames_a_row: bool,
    ) {
        let pool = self.batching();
        let is_never_halved = stopped.is_some_and(|stop| stop != Stop::Timeout)
            || matches!(
                verdict,
                Verdict::Postpone(_) | Verdict::PostponeGroup(_) | Verdict::RetryGroup
            );
        let is_panic = matches!(verdict, Verdict::Panic);
        let passes_test = pool.bisects && blames_a_row && stopped.is_none() && !is_panic;
        if is_never_halved || (pool.retries == Retries::AtMost(0) && !passes_test) {
            return;
        }

        let sink = pool.per_group.then(|| self.group_of(ends[0].key));
        let failed_halves = self.failed_halves.entry(sink).or_default();
        *failed_halves += u32::from(self.held[&ends[0].key].mark.is_some());
        let is_sink_dead = *failed_halves >= DEAD_SINK;
        // With no limit, good keys wait behind a bad one for no longer than with the default.
        let limit = if let Retries::AtMost(most) = pool.retries { most } else { DEFAULT_RETRIES };
        let mut charged = ends.iter().filter(|end| end.is_shared && end.cost != Cost::Nothing);
        let is_at_limit = charged.any(|end| self.run_of(end.key).handout.retries >= limit);
        let rule = match verdict {
            _ if ends.len() == 1 => return,
            _ if passes_test => Rule::HalvedByTest,
            Verdict::Panic => Rule::HalvedByPanic,
            Verdict::GiveUp => Rule::HalvedByPermanentFailure,
            _ if !is_at_limit => return,
            _ if is_sink_dead => return self.reached.note(Rule::DeadSinkIsSpared),
            _ if pool.retries == Retries::Forever => Rule::HalvedWithNoLimit,
            _ => Rule::HalvedAtLimit,
        };
        self.reached.note(rule);
        for end in ends.iter_mut().filter(|end| end.is_shared && end.fate != Fate::Excused) {
            end.fate = if self.run_of(end.key).disowned { Fate::Excused } else { Fate::Halved };
        }
    }
}
