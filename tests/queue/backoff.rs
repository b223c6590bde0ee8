//! The delays of each `Backoff`.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use requeue::{Backoff, ManualClock, Queue, QueueBuilder};

use crate::rig::*;

const CAP: Duration = ms(81_920);

fn first<const N: usize>(backoff: &Backoff) -> [Duration; N] {
    std::array::from_fn(|retries| backoff.delay(retries as u32))
}

#[test]
fn the_default_doubles_from_5_ms_to_82_s() {
    let delays = [0, 1, 13, 14, 15, u32::MAX].map(|retries| Backoff::default().delay(retries));
    assert_eq!(delays, [5, 10, 40_960, 81_920, 81_920, 81_920].map(ms));
}

/// Fails 200 keys at the backoff's cap. Returns the least and the most time that one has left, and how long
/// all this took.
fn delays_at_the_cap(queue: QueueBuilder<u32>) -> (Duration, Duration, Duration) {
    let (queue, start) = (queue.build().unwrap(), Instant::now());
    queue.add_all_with(0..200, plain().retries(99)).unwrap();
    (0..200).for_each(|_| queue.try_take().unwrap().retry());
    let delays = BTreeSet::from_iter(queue.snapshot().iter().map(|info| info.due_in));
    (*delays.first().unwrap(), *delays.last().unwrap(), start.elapsed())
}

#[test]
fn on_the_real_clock_the_default_is_shortened_by_up_to_a_fifth() {
    for queue in [Queue::builder(), Queue::builder().backoff(Backoff::default())] {
        let (least, most, took) = delays_at_the_cap(queue);
        assert!(CAP * 4 / 5 <= least + took && least < CAP * 17 / 20, "{least:?}");
        assert!(CAP * 19 / 20 < most + took && most <= CAP, "{most:?}");
    }
}

#[test]
fn on_a_manual_clock_the_default_is_exact() {
    let (least, most, _) = delays_at_the_cap(Queue::builder().manual_clock(&ManualClock::new()));
    assert_eq!((least, most), (CAP, CAP));
}

#[test]
fn any_other_backoff_has_only_the_jitter_that_it_asks_for() {
    for backoff in [Backoff::exponential(ms(5), CAP), Backoff::default().jitter(0.0)] {
        let (least, most, took) = delays_at_the_cap(Queue::builder().backoff(backoff));
        assert!(CAP <= least + took && most <= CAP, "{least:?} to {most:?}");
    }
}

#[test]
fn exponential_gives_client_gos_values() {
    let backoff = Backoff::exponential(ms(1), secs(1000));
    assert_eq!(first(&backoff), [1, 2, 4, 8, 16, 32].map(ms));
    assert_eq!(backoff.delay(1000), secs(1000));

    let backoff = Backoff::exponential(secs(60), HOUR * 1000);
    assert_eq!(backoff.delay(2), secs(240));
    assert_eq!(backoff.delay(1000), HOUR * 1000);
}

#[test]
fn exponential_is_exact_up_to_the_longest_duration() {
    for base in [ZERO, NANO, ms(3), Duration::MAX] {
        let backoff = Backoff::exponential(base, Duration::MAX);
        let mut expected = base;
        for retries in 0..300 {
            assert_eq!(backoff.delay(retries), expected, "{base:?} * 2^{retries}");
            expected = expected.saturating_mul(2);
        }
        assert_eq!(backoff.delay(u32::MAX), expected);
    }
}

#[test]
fn constant_never_changes() {
    let delays = [0, 1, u32::MAX].map(|retries| Backoff::constant(ms(7)).delay(retries));
    assert_eq!(delays, [ms(7); 3]);
}

#[test]
fn fast_slow_switches_after_the_fast_retries() {
    let backoff = |fast_retries| Backoff::fast_slow(ms(5), secs(10), fast_retries);
    assert_eq!(first(&backoff(3)), [5, 5, 5, 10_000, 10_000].map(ms));
    assert_eq!(backoff(0).delay(0), secs(10));
}

#[test]
fn from_fn_is_given_the_count() {
    let backoff = Backoff::from_fn(|retries| secs(1 + u64::from(retries)));
    assert_eq!(first(&backoff), [1, 2, 3].map(secs));
    let q = Rig::with(|q| q.backoff(backoff));
    q.start("a").retry();
    q.next_in(secs(1), "a").retry();
    q.next_in(secs(2), "a").done();
}

#[test]
fn jitter_shortens_by_anything_up_to_its_fraction() {
    for (fraction, shortest) in [(0.25, 750), (1.0, 0)] {
        let backoff = Backoff::constant(secs(1)).jitter(fraction);
        let delays = BTreeSet::from(first::<1000>(&backoff));
        let (least, most) = (delays.first().unwrap(), delays.last().unwrap());
        assert!((ms(shortest)..ms(shortest + 50)).contains(least), "{least:?}");
        assert!((ms(950)..=secs(1)).contains(most), "{most:?}");
    }
}

#[test]
fn jitter_spreads_the_retries_of_a_queue_even_at_the_cap() {
    let q = Rig::with(|q| q.backoff(Backoff::default().jitter(0.5)));
    q.put_with("a b c d", plain().retries(99));
    (0..4).for_each(|_| q.try_take().unwrap().retry());
    let delays = BTreeSet::from_iter(q.snapshot().iter().map(|info| info.due_in));
    assert_eq!(delays.range(CAP / 2..=CAP).count(), 4);
}

#[test]
fn no_jitter_changes_nothing_and_the_longest_delay_takes_any() {
    let longest = |fraction| Backoff::constant(Duration::MAX).jitter(fraction);
    assert_eq!(longest(0.0).delay(0), Duration::MAX);
    assert!(longest(0.25).delay(0) > Duration::MAX / 2);
    assert!(longest(1.0).delay(0) < Duration::MAX);
}

#[test]
fn even_a_senseless_backoff_gives_a_delay() {
    for fraction in [-1.0, 2.0, f64::NAN, f64::INFINITY] {
        assert!(Backoff::constant(HOUR).jitter(fraction).delay(0) <= HOUR);
    }
    assert_eq!(Backoff::exponential(HOUR, ms(1)).delay(3), ms(1));
    assert_eq!(Backoff::from_fn(|_| panic!("no delay")).delay(1), ms(10));
}
