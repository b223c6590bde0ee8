//! Random settings and steps.
//!
//! Keys are few, so that requests meet. Durations are mostly small multiples of one tick, so that
//! deadlines tie. Closing is rare, so that a sequence gets somewhere first.
//!
//! proptest draws one seed a step, and shrinks a failure by leaving steps out. A tree of strategies
//! for each step would cost several times as much as the test that it feeds.

use std::time::Duration;

use fastrand::Rng;
use proptest::collection::vec;
use proptest::prelude::{Strategy, any};

use crate::script::{Curve, Key, Options, Pace, Settings, Step, Verdict, Via};

/// The first delay of the default backoff.
pub const TICK: Duration = Duration::from_millis(5);
const NANO: Duration = Duration::from_nanos(1);

pub fn cases() -> impl Strategy<Value = (Settings, Vec<Step>)> {
    let seed = || any::<u64>().no_shrink();
    (seed(), vec(seed(), 0..160)).prop_map(|(seed, steps)| {
        let mut dice = Dice::new(seed, 1);
        dice.keys = dice.pick([2, 3, 4, 6, 12]);
        // With the shortest tick, most tokens fall between nanoseconds.
        dice.tick = dice.pick([TICK, TICK, NANO]);
        let settings = dice.settings();
        let step = |seed| {
            dice.rng.seed(seed);
            dice.step_or_close()
        };
        (settings, steps.into_iter().map(step).collect())
    })
}

pub struct Dice {
    pub rng: Rng,
    keys: Key,
    tick: Duration,
}

impl Dice {
    /// Dice for steps on the keys below `keys`.
    pub fn new(seed: u64, keys: Key) -> Self {
        Self { rng: Rng::with_seed(seed), keys, tick: TICK }
    }

    /// Any step but a close.
    pub fn step(&mut self) -> Step {
        match self.rng.u8(..43) {
            0..16 => Step::Add(self.rng.u32(..self.keys), self.via()),
            16..18 => Step::Remove(self.rng.u32(..self.keys)),
            18..28 => self.pick([Step::TryTake, Step::TakeTimeout]),
            28..36 => Step::End(self.rng.u8(..12).into(), self.verdict()),
            36..42 => Step::Advance(self.duration()),
            _ => self.pick([Step::WaitIdle, Step::WaitSettled]),
        }
    }

    fn step_or_close(&mut self) -> Step {
        match self.rng.u16(..500) {
            0 | 1 => Step::Close,
            2 => Step::CloseNow,
            _ => self.step(),
        }
    }

    fn settings(&mut self) -> Settings {
        Settings {
            backoff: self.percent(80).then(|| self.curve()),
            retry_rate: self.percent(50).then(|| self.pace()),
            run_rate: self.percent(20).then(|| self.pace()),
            capacity: self.percent(20).then(|| self.rng.u8(1..6).into()),
            debounce: self.percent(40).then(|| self.ordered_durations()),
            serve_oldest_every: self.percent(30).then(|| self.rng.u32(1..5)),
            groups: self.percent(50).then(|| self.rng.u32(1..4)),
        }
    }

    fn via(&mut self) -> Via {
        match self.rng.u8(..16) {
            0..5 => self.pick([Via::Add, Via::AddRef, Via::TryAdd, Via::Enqueue]),
            5..7 => Via::AddAfter(self.duration()),
            7..9 => Via::AddRateLimited,
            9..15 => Via::AddWith(self.options()),
            _ => Via::EnqueueWith(self.options()),
        }
    }

    fn options(&mut self) -> Options {
        Options {
            after: self.percent(35).then(|| self.duration()),
            rate_limited: self.percent(20),
            priority: match self.rng.u8(..16) {
                0 => self.pick([i32::MIN, i32::MAX]),
                _ => self.rng.i32(-1..=2),
            },
            reschedule: self.percent(20),
            retries: match self.rng.u8(..7) {
                0 => self.pick([1, 2, 3, 70, u32::MAX - 1, u32::MAX]),
                _ => 0,
            },
            ignore_capacity: self.percent(20),
        }
    }

    fn verdict(&mut self) -> Verdict {
        match self.rng.u8(..13) {
            0..3 => self.pick([Verdict::Done, Verdict::GiveUp]),
            3..7 => self.pick([Verdict::Retry, Verdict::Dropped]),
            7..9 => Verdict::RequeueAfter(self.duration()),
            9..11 => Verdict::RetryAfter(self.duration()),
            _ => Verdict::Postpone(self.duration()),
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

    fn duration(&mut self) -> Duration {
        let tick = self.tick;
        match self.rng.u8(..64) {
            0..56 => tick * self.pick([0, 1, 1, 2, 2, 3, 4]),
            56..61 => self.pick([NANO, tick - NANO, tick / 3, tick / 3 + NANO]),
            61..63 => tick * 20,
            _ => Duration::MAX,
        }
    }

    fn percent(&mut self, chance: u8) -> bool {
        self.rng.u8(..100) < chance
    }

    fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.rng.choice(choices).expect("there is a choice")
    }
}
