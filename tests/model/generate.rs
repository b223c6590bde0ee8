//! Random settings and steps.
//!
//! Keys are few, so that requests meet. Durations are mostly small multiples of one tick, so that
//! deadlines tie. Some ticks divide the times that the rules name: 1 s, 30 s and an hour.
//! Each sequence leaves some kinds of step out and makes others frequent, because a
//! rule about two rare steps would hardly be reached in an even mix.
//!
//! proptest draws one seed a step, and shrinks a failure by leaving steps out. A tree of strategies
//! for each step would cost several times as much as the test that it feeds.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use proptest::collection::vec;
use proptest::prelude::{Strategy, any};
use requeue::DelayReason;

use crate::script::{
    Act, Batching, Curve, Ending, GroupStep, Key, Limits, Options, Pace, Purpose, Retries, Saved,
    Settings, Step, Verdict, Via,
};

/// The first delay of the default backoff.
pub const TICK: Duration = Duration::from_millis(5);
const NANO: Duration = Duration::from_nanos(1);
const SECOND: Duration = Duration::from_secs(1);

/// A closed queue accepts no keys, so it soon has nothing left to show.
const STEPS_AFTER_CLOSE: usize = 20;

pub fn cases() -> impl Strategy<Value = (Settings, Vec<Step>)> {
    let seed = || any::<u64>().no_shrink();
    (seed(), vec(seed(), 0..160)).prop_map(|(seed, seeds)| {
        let (mut dice, settings) = Dice::with_settings(seed);
        let step = |seed| {
            dice.rng.seed(seed);
            dice.step_or_close()
        };
        let mut steps: Vec<_> = seeds.into_iter().map(step).collect();
        let close = steps.iter().position(|step| matches!(step, Step::Close | Step::CloseNow));
        steps.truncate(close.map_or(usize::MAX, |close| close + STEPS_AFTER_CLOSE));
        (settings, steps)
    })
}

type Maker<T> = fn(&mut Dice) -> T;

/// The steps that no sequence goes without, with their weights.
const BASIC_STEPS: [(usize, Maker<Step>); 5] = [
    (14, |dice| Step::Add(dice.key(), dice.via())),
    (12, |dice| dice.pick([Step::TryTake, Step::TakeTimeout])),
    (10, |dice| Step::End(dice.rng.usize(..12), dice.verdict())),
    (6, |dice| Step::Advance(dice.duration())),
    (1, |dice| dice.pick([Step::WaitIdle, Step::WaitSettled])),
];

const OTHER_STEPS: [(usize, Maker<Step>); 9] = [
    (1, |_| Step::TakeFailed),
    (1, |_| Step::Flush),
    (1, |dice| Step::Remove(dice.key())),
    (2, |dice| Step::Track(dice.key())),
    (1, |dice| Step::Cancel(dice.key())),
    (2, |dice| Step::SetPriority(dice.key(), dice.priority())),
    (1, |dice| Step::Restore(dice.key(), dice.saved())),
    (2, |dice| {
        let keys = std::array::from_fn(|_| dice.key());
        Step::AddAll(keys, dice.percent(40).then(|| dice.options()))
    }),
    (1, |dice| dice.pick([Step::Pause, Step::Resume, Step::Resume, Step::Resume])),
];

const GROUP_STEPS: [(usize, Maker<Step>); 3] = [
    (1, |dice| Step::Group(dice.group(), GroupStep::SetLimits(dice.limits()))),
    (1, |dice| Step::Group(dice.group(), GroupStep::PauseFor(dice.duration()))),
    (2, |dice| {
        let step = dice.pick([GroupStep::Pause, GroupStep::Resume, GroupStep::Resume]);
        Step::Group(dice.group(), step)
    }),
];

const OUTAGE_STEPS: [(usize, Maker<Step>); 3] = [
    (6, |dice| Step::Advance(dice.duration())),
    (1, |dice| Step::Remove(dice.key())),
    (4, |dice| {
        let later = Options { after: Some(dice.tick * 4), reschedule: true, ..Options::default() };
        Step::Add(dice.key(), Via::AddWith(later))
    }),
];

const VERDICTS: [(usize, Maker<Verdict>); 9] = [
    (1, |_| Verdict::Panic),
    (2, |_| Verdict::Done),
    (1, |_| Verdict::GiveUp),
    (2, |_| Verdict::RetryGroup),
    (2, |dice| dice.pick([Verdict::Retry, Verdict::Dropped])),
    (1, |dice| Verdict::RetryAfter(dice.duration())),
    (1, |dice| Verdict::RequeueAfter(dice.duration())),
    (1, |dice| Verdict::Postpone(dice.duration())),
    (1, |dice| Verdict::PostponeGroup(dice.duration())),
];

/// How often, in percent, an add has each option.
struct Chances {
    after: u8,
    rate_limited: u8,
    priority: u8,
    reschedule: u8,
    interrupt: u8,
    tracked: u8,
}

pub struct Dice {
    pub rng: Rng,
    keys: Range<Key>,
    groups: u32,
    tick: Duration,
    /// Each maker is here as many times as its weight.
    steps: Vec<Maker<Step>>,
    verdicts: Vec<Maker<Verdict>>,
    chances: Chances,
    /// The period that most repeats have, so that their slots stay fixed.
    period: Option<Duration>,
}

impl Dice {
    /// Dice for an even mix of all steps on these keys.
    pub fn new(seed: u64, keys: Range<Key>, groups: u32) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            keys,
            groups,
            tick: TICK,
            steps: repeat(&[&BASIC_STEPS[..], &OTHER_STEPS, &GROUP_STEPS].concat(), || 1),
            verdicts: repeat(&VERDICTS, || 1),
            chances: Chances {
                after: 35,
                rate_limited: 20,
                priority: 70,
                reschedule: 20,
                interrupt: 20,
                tracked: 30,
            },
            period: None,
        }
    }

    /// Random settings, and dice for a random mix of steps that suit them.
    pub fn with_settings(seed: u64) -> (Self, Settings) {
        let mut dice = Self::new(seed, 0..1, 1);
        // With the shortest tick, most tokens fall between nanoseconds.
        dice.tick = dice.pick([TICK, NANO, SECOND / 2, SECOND, SECOND * 15, SECOND * 1800]);
        let settings = dice.settings();
        dice.groups = settings.group_count();
        dice.keys.end = dice.groups * dice.pick([1, 2, 3, 4, 6]);

        let mut steps = repeat(&BASIC_STEPS, || dice.pick([1, 1, 2]));
        steps.extend(repeat(&OTHER_STEPS, || dice.pick([0, 0, 1, 3])));
        if settings.groups.is_some() {
            steps.extend(repeat(&GROUP_STEPS, || dice.pick([0, 1, 4])));
        }
        dice.steps = steps;
        dice.verdicts = repeat(&VERDICTS, || dice.pick([0, 1, 1, 4]));
        dice.verdicts.push(|_| Verdict::Retry);
        let mut chance = || dice.pick([0, 20, 20, 60]);
        dice.chances = Chances {
            after: chance(),
            rate_limited: chance(),
            priority: chance() * 3 / 2,
            reschedule: chance(),
            interrupt: chance(),
            tracked: chance(),
        };
        dice.period = dice.percent(40).then(|| dice.duration());
        let settings = if dice.percent(15) { dice.outage(settings) } else { settings };
        (dice, settings)
    }

    /// Makes hosts fail often, probes hang for about 30 s, and keys stay away for about an hour.
    fn outage(&mut self, settings: Settings) -> Settings {
        self.tick = self.pick([SECOND * 15, SECOND * 1800]);
        self.verdicts.extend([(|_| Verdict::RetryGroup) as Maker<Verdict>; 30]);
        self.steps = repeat(&BASIC_STEPS, || 1);
        self.steps.extend(repeat(&OUTAGE_STEPS, || 1));
        let backoff = Some(Curve::Constant(self.pick([Duration::ZERO, TICK, SECOND * 15])));
        Settings { backoff, retry_rate: None, run_rate: None, group_limits: None, ..settings }
    }

    /// Any step but a close.
    pub fn step(&mut self) -> Step {
        self.steps[self.rng.usize(..self.steps.len())](self)
    }

    pub fn step_or_close(&mut self) -> Step {
        match self.rng.u16(..600) {
            0..4 => Step::Close,
            4 => Step::CloseNow,
            _ => self.step(),
        }
    }

    pub fn verdict(&mut self) -> Verdict {
        self.verdicts[self.rng.usize(..self.verdicts.len())](self)
    }

    fn settings(&mut self) -> Settings {
        let groups = self.percent(65).then(|| self.pick([1, 2, 2, 3, 3, 4]));
        Settings {
            backoff: self.percent(80).then(|| self.curve()),
            retry_rate: self.percent(50).then(|| self.pace()),
            run_rate: self.percent(15).then(|| self.pace()),
            capacity: self.percent(15).then(|| self.rng.u8(1..6).into()),
            debounce: self.percent(30).then(|| self.ordered_durations()),
            serve_oldest_every: self.percent(30).then(|| self.rng.u32(1..5)),
            groups,
            group_limits: (groups.is_some() && self.percent(65)).then(|| self.limits()),
            strict_backoff: self.percent(35),
            cooldown: self.percent(30).then(|| self.duration()),
            time_waits: self.percent(20),
            merges: self.percent(45),
            keep_failed: self.percent(30).then(|| self.rng.usize(..3)),
        }
    }

    fn limits(&mut self) -> Limits {
        // The reference cannot carry a part of a token over between periods of centuries.
        let bounded = |pace: Pace| Pace { per: pace.per.min(TICK * 1000), ..pace };
        Limits {
            max_running: self.percent(45).then(|| self.pick([1, 1, 2, 3, usize::MAX])),
            rate: self.percent(40).then(|| bounded(self.pace())),
            weight: self.percent(50).then(|| self.pick([1, 2, 2, 3, 3, u32::MAX])),
            capacity: self.percent(25).then(|| self.pick([1, 2, 2, 3, usize::MAX])),
        }
    }

    pub fn key(&mut self) -> Key {
        self.rng.u32(self.keys.clone())
    }

    fn group(&mut self) -> u32 {
        self.key() % self.groups
    }

    fn via(&mut self) -> Via {
        if self.percent(self.chances.tracked) {
            return Via::AddTracked(self.options());
        }
        match self.rng.u8(..16) {
            0..4 => self.pick([Via::Add, Via::AddRef, Via::TryAdd, Via::Enqueue]),
            4 => Via::AddAfter(self.duration()),
            5 => Via::AddRateLimited,
            6..15 => Via::AddWith(self.options()),
            _ => Via::EnqueueWith(self.options()),
        }
    }

    fn options(&mut self) -> Options {
        Options {
            after: self.percent(self.chances.after).then(|| self.duration()),
            rate_limited: self.percent(self.chances.rate_limited),
            priority: if self.percent(self.chances.priority) { self.priority() } else { 0 },
            reschedule: self.percent(self.chances.reschedule),
            interrupt: self.percent(self.chances.interrupt),
            retries: self.retries(),
            ignore_capacity: self.percent(20),
        }
    }

    fn saved(&mut self) -> Saved {
        use DelayReason::{Cooldown, Debounce, Postponed, RateLimit, Retry, Timer};
        let reasons = [Retry, Retry, Postponed, Postponed, Timer, Debounce, RateLimit, Cooldown];
        Saved {
            priority: self.priority(),
            retries: self.retries(),
            due_in: self.duration(),
            delayed_by: self.percent(80).then(|| self.pick(reasons)),
        }
    }

    fn priority(&mut self) -> i32 {
        match self.rng.u8(..16) {
            0 => self.pick([i32::MIN, i32::MAX]),
            _ => self.rng.i32(-1..=2),
        }
    }

    fn retries(&mut self) -> u32 {
        match self.rng.u8(..7) {
            0 => self.pick([1, 2, 3, 70, u32::MAX - 1, u32::MAX]),
            _ => 0,
        }
    }

    fn curve(&mut self) -> Curve {
        let (short, long) = self.ordered_durations();
        match self.rng.u8(..4) {
            0 => Curve::Exponential(short, long),
            1 => Curve::Constant(short),
            2 => Curve::FastSlow(short, long, self.rng.u32(..3)),
            _ => Curve::Cycle([long, short, self.duration()]),
        }
    }

    fn pace(&mut self) -> Pace {
        let per = self.duration().saturating_mul(self.pick([1, 1, 5])).max(NANO);
        Pace { count: self.rng.u32(1..=3), per, burst: self.pick([1, 1, 2, 3]) }
    }

    fn ordered_durations(&mut self) -> (Duration, Duration) {
        let (one, other) = (self.duration(), self.duration());
        (one.min(other), one.max(other))
    }

    pub fn duration(&mut self) -> Duration {
        let tick = self.tick;
        match self.rng.u8(..64) {
            0..53 => tick * self.pick([0, 1, 1, 2, 2, 3, 4]),
            53..56 => {
                let named = SECOND * self.pick([1, 30, 3600]);
                self.pick([named - NANO, named, named, named + NANO])
            }
            56..61 => self.pick([NANO, tick - NANO, tick / 3, tick / 3 + NANO]),
            61..63 => tick * 20,
            _ => Duration::MAX,
        }
    }

    pub fn percent(&mut self, chance: u8) -> bool {
        self.rng.u8(..100) < chance
    }

    pub fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.rng.choice(choices).expect("there is a choice")
    }
}

/// What only a pool has.
impl Dice {
    pub fn batching(&mut self, settings: &Settings) -> Batching {
        use Retries::{AtMost, Default, Forever};
        let purpose =
            self.pick([Purpose::Service, Purpose::Service, Purpose::Feed, Purpose::UntilIdle]);
        Batching {
            max_keys: self.pick([1, 2, 3, 3, 5, usize::MAX]),
            // Such a job stops lingering just after its start, at a moment that a test cannot see.
            linger: if purpose == Purpose::UntilIdle { Duration::ZERO } else { self.duration() },
            per_group: settings.groups.is_some() && self.percent(60),
            retries: self.pick([
                AtMost(0),
                AtMost(0),
                AtMost(1),
                AtMost(1),
                AtMost(2),
                Default,
                Forever,
            ]),
            purpose,
            bisects: self.percent(50),
            times_out: self.percent(15),
            has_hook: self.percent(60),
        }
    }

    /// What a handler with so many keys does in the middle of a call.
    pub fn act(&mut self, keys: usize) -> Act {
        let index = self.rng.usize(..keys);
        match self.rng.u8(..8) {
            0..4 => Act::Add(self.key(), self.options()),
            4 => Act::RequeueAfter(index, self.duration()),
            5 => Act::RepeatEvery(index, self.duration()),
            _ => Act::ShouldStop(self.percent(75).then_some(index)),
        }
    }

    /// What it does just before it returns.
    pub fn last_acts(&mut self, keys: usize) -> Vec<Act> {
        let mut acts = Vec::new();
        for index in 0..keys {
            let period = self.period.filter(|_| self.percent(60));
            acts.extend(period.map(|period| Act::RepeatEvery(index, period)));
        }
        acts.extend(self.percent(25).then(|| self.act(keys)));
        acts
    }

    pub fn ending(&mut self, keys: usize) -> Ending {
        let fails_as_a_whole = self.percent(45);
        let mut own = || match (self.rng.u8(..8), self.verdict()) {
            _ if fails_as_a_whole && self.percent(75) => Verdict::Done,
            (0, _) | (_, Verdict::Panic) => Verdict::Stopped,
            (1..3, _) => Verdict::Done,
            (3, _) => Verdict::RequeueAfter(self.duration()),
            (_, verdict) => verdict,
        };
        let own = (0..keys).map(|_| own()).collect();
        let shared = match self.rng.u8(..8) {
            _ if !fails_as_a_whole => Verdict::Done,
            0 => Verdict::Stopped,
            _ => self.verdict(),
        };
        Ending { own, shared, blames_a_row: self.percent(40) }
    }
}

/// Lists each maker as many times as its weight times a factor.
fn repeat<T>(makers: &[(usize, Maker<T>)], mut factor: impl FnMut() -> usize) -> Vec<Maker<T>> {
    makers.iter().flat_map(|&(weight, maker)| vec![maker; weight * factor()]).collect()
}
