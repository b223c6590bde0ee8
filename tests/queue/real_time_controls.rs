//! Pauses, group rates and cooldowns on the real clock. Only lower bounds are asserted.

use std::sync::Arc;
use std::time::{Duration, Instant};

use requeue::{Queue, Rate, TicketError};

use crate::grouped::*;
use crate::rig::*;
use crate::watchdog::{Watchdog, until};

const BRIEF: Duration = ms(5);

#[track_caller]
fn not_before(time: Duration, call: impl FnOnce()) {
    let _watchdog = Watchdog::start();
    let start = Instant::now();
    call();
    assert!(start.elapsed() >= time, "after only {:?}", start.elapsed());
}

#[test]
fn a_timed_pause_ends_by_itself_even_while_a_longer_one_is_awaited() {
    let (queue, groups) = Queue::builder().build_grouped(initial).unwrap();
    groups.pause_for(&'b', Duration::MAX);
    groups.pause_for(&'c', HOUR);
    queue.add_all(["b1", "c1"]).unwrap();
    not_before(BRIEF, || {
        groups.pause_for(&'a', BRIEF);
        queue.add("a1").unwrap();
        assert_eq!(*queue.take().unwrap().key(), "a1");
    });
}

#[test]
fn postpone_group_ends_by_itself_with_groups_and_without() {
    for queue in [Queue::new(), Queue::builder().fair_by(initial).build().unwrap()] {
        queue.add_all(["a1", "a2"]).unwrap();
        not_before(BRIEF, || {
            let a1 = queue.take().unwrap();
            // Without its own delay, only the pause is left to wake the taker.
            queue.remove(&"a1");
            a1.postpone_group(BRIEF);
            queue.take().unwrap().done();
        });
        assert!(!queue.is_paused());
    }
}

#[test]
fn a_groups_bucket_refills_by_itself_also_in_a_drain() {
    let queue = Queue::builder().fair_by(initial).group_limits(limits().rate(Rate::new(1, BRIEF)));
    let queue = queue.build().unwrap();
    queue.add_all(["a1", "a2", "a3", "a4"]).unwrap();
    not_before(BRIEF * 3, || {
        (0..2).for_each(|_| queue.take().unwrap().done());
        queue.close();
        std::iter::from_fn(|| queue.take()).for_each(|task| task.done());
    });
    assert_eq!(queue.stats().succeeded, 4);
}

#[test]
fn a_cooldown_ends_by_itself() {
    let queue = Queue::builder().cooldown(BRIEF).build().unwrap();
    not_before(BRIEF * 2, || {
        for _ in 0..3 {
            queue.add("a").unwrap();
            queue.take().unwrap().done();
        }
    });
}

#[test]
fn lapsed_cooldowns_pauses_and_tokens_are_dropped_with_no_further_call() {
    let _watchdog = Watchdog::start();
    let queue = Queue::builder().cooldown(BRIEF).group_limits(limits().rate(Rate::new(1, BRIEF)));
    let (queue, groups) = queue.build_grouped(Arc::<u8>::clone).unwrap();
    let (ran, paused) = (Arc::new(1), Arc::new(2));
    queue.add_ref(&ran).unwrap();
    queue.take().unwrap().done();
    groups.pause_for(&paused, BRIEF);
    until(|| Arc::strong_count(&ran) == 1 && Arc::strong_count(&paused) == 1);
    assert_eq!(groups.snapshot(), []);
}

#[test]
fn a_tickets_timeout_stays_real_on_a_manual_clock() {
    let q = Rig::new();
    let ticket = q.add_tracked("a", plain()).unwrap();
    not_before(BRIEF, || assert!(matches!(ticket.wait_timeout(BRIEF), Err(TicketError::Timeout))));
}
