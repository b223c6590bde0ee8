//! Guards the generator: a rule that no sequence reaches would be tested in name only.

use std::collections::BTreeMap;

/// The rules that take a rare turn of events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    EditWaitsASecond,
    AddAfterRemoveIsNewKey,
    ValueShownAgain,
    ValuesJoinAfterFailure,

    SecondProbe,
    StreakEndsAfterAnHour,
    ResumeLeavesPostponement,
    GivenUpWithProbe,
    JobGivesHostUp,
    ServiceWaits,

    SlotsStayFixed,
    KeptRequeueAfterGivingUp,
    JobEndsRepeat,

    RetryInDrain,
    HandlerAddsInDrain,
    EditAtEndOfDrain,
    DrainGivesNoKeyUp,

    FailedListOverflows,
    AddTakesKeyOffFailedList,
    JobFailsAloud,

    OkCountsAsStopped,
    TimedOutRunYields,
    HaltedRunIsReady,

    HalvedByTest,
    HalvedByPanic,
    HalvedByPermanentFailure,
    HalvedAtLimit,
    HalvedWithNoLimit,
    MarkLimitsBatch,
    DeadSinkIsSpared,
}

/// How often each rule has applied.
#[derive(Debug, Default)]
pub struct Reached(BTreeMap<Rule, u32>);

impl Reached {
    pub fn note(&mut self, rule: Rule) {
        *self.0.entry(rule).or_default() += 1;
    }

    pub fn note_if(&mut self, applies: bool, rule: Rule) {
        if applies {
            self.note(rule);
        }
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(&rule, count)| *self.0.entry(rule).or_default() += count);
    }

    /// A run that was asked to be shorter than usual need not reach them all.
    pub fn assert_has(&self, rules: &[Rule]) {
        println!("{self:?}");
        let missed = Vec::from_iter(rules.iter().filter(|rule| !self.0.contains_key(rule)));
        assert!(missed.is_empty() || crate::cases() < crate::CASES, "never reached: {missed:?}");
    }
}
