//! Random settings and steps.
//!
//! Keys are few, so that requests meet. Durations are mostly small multiples of the default
//! backoff, so that deadlines tie. Closing is rare, so that a sequence gets somewhere first.

use std::time::Duration;

use proptest::bool::weighted;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use crate::script::{Curve, Key, Options, Pace, Settings, Step, Verdict, Via};

pub const TICK: Duration = Duration::from_millis(5);
const NANO: Duration = Duration::from_nanos(1);

pub fn settings() -> impl Strategy<Value = Settings> {
    (
        option::weighted(0.8, curve()),
        option::weighted(0.5, pace()),
        option::weighted(0.2, pace()),
        option::weighted(0.2, 1..6_usize),
        option::weighted(0.4, ordered_durations()),
        option::weighted(0.3, 1..5_u32),
        option::weighted(0.5, 1..4_u32),
    )
        .prop_map(|(backoff, retry_rate, run_rate, capacity, debounce, oldest, groups)| {
            Settings {
                backoff,
                retry_rate,
                run_rate,
                capacity,
                debounce,
                serve_oldest_every: oldest,
                groups,
            }
        })
}

/// Steps on two to twelve keys, now and then with a close among the later ones.
pub fn sequence() -> impl Strategy<Value = Vec<Step>> {
    let close = || prop_oneof![2 => Just(Step::Close), 1 => Just(Step::CloseNow)];
    let on = |keys| {
        let late = prop_oneof![15 => step(keys), 1 => close()];
        (vec(step(keys), 0..100), vec(late, 0..25)).prop_map(|(early, late)| [early, late].concat())
    };
    prop_oneof![on(2), on(4), on(6), on(12)]
}

/// Any step but a close, on the keys below `keys`.
pub fn step(keys: Key) -> BoxedStrategy<Step> {
    prop_oneof![
        16 => (0..keys, via()).prop_map(|(key, via)| Step::Add(key, via)),
        2 => (0..keys).prop_map(Step::Remove),
        10 => select(&[Step::TryTake, Step::TakeTimeout][..]),
        8 => (0..12_usize, verdict()).prop_map(|(run, verdict)| Step::End(run, verdict)),
        6 => duration().prop_map(Step::Advance),
        1 => select(&[Step::WaitIdle, Step::WaitSettled][..]),
    ]
    .boxed()
}

fn via() -> impl Strategy<Value = Via> {
    prop_oneof![
        5 => select(&[Via::Add, Via::AddRef, Via::TryAdd, Via::Enqueue][..]),
        2 => duration().prop_map(Via::AddAfter),
        2 => Just(Via::AddRateLimited),
        6 => options().prop_map(Via::AddWith),
        1 => options().prop_map(Via::EnqueueWith),
    ]
}

fn options() -> impl Strategy<Value = Options> {
    (
        option::weighted(0.35, duration()),
        weighted(0.2),
        prop_oneof![15 => -1..=2, 1 => select(&[i32::MIN, i32::MAX][..])],
        weighted(0.2),
        prop_oneof![6 => Just(0), 1 => select(&[1, 2, 3, 70, u32::MAX - 1, u32::MAX][..])],
        weighted(0.2),
    )
        .prop_map(|(after, rate_limited, priority, reschedule, retries, ignore_capacity)| {
            Options { after, rate_limited, priority, reschedule, retries, ignore_capacity }
        })
}

fn verdict() -> impl Strategy<Value = Verdict> {
    prop_oneof![
        3 => select(&[Verdict::Done, Verdict::GiveUp][..]),
        4 => select(&[Verdict::Retry, Verdict::Dropped][..]),
        2 => duration().prop_map(Verdict::RequeueAfter),
        2 => duration().prop_map(Verdict::RetryAfter),
        2 => duration().prop_map(Verdict::Postpone),
    ]
}

fn curve() -> impl Strategy<Value = Curve> {
    prop_oneof![
        ordered_durations().prop_map(|(base, max)| Curve::Exponential(base, max)),
        duration().prop_map(Curve::Constant),
        (ordered_durations(), 0..3_u32)
            .prop_map(|((fast, slow), n)| Curve::FastSlow(fast, slow, n)),
        [duration(), duration(), duration()].prop_map(Curve::Cycle),
    ]
}

/// A count of three puts tokens between nanoseconds.
fn pace() -> impl Strategy<Value = Pace> {
    (1..=3_u32, duration(), 1..=3_u32).prop_map(|(count, per, burst)| Pace {
        count,
        per: per.max(NANO),
        burst,
    })
}

fn ordered_durations() -> impl Strategy<Value = (Duration, Duration)> {
    (duration(), duration()).prop_map(|(a, b)| (a.min(b), a.max(b)))
}

fn duration() -> impl Strategy<Value = Duration> {
    (0..64_u32).prop_map(|choice| match choice {
        0..56 => TICK * [0, 1, 1, 2, 2, 3, 4][choice as usize / 8],
        56 | 57 => NANO,
        58 => TICK - NANO,
        59 => TICK / 3,
        60 => TICK / 3 + NANO,
        61 | 62 => TICK * 20,
        _ => Duration::MAX,
    })
}
