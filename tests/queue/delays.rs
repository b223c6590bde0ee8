//! `add_after` and `requeue_after`.

use std::time::Duration;

use requeue::{Added, ManualClock, Queue};

use crate::VERDICTS;
use crate::rig::*;

#[test]
fn a_delay_ends_on_time_and_never_early() {
    let q = Rig::new();
    q.pass(ms(7));
    assert_eq!(q.add_after("a", ms(50)), Ok(Added::New));
    q.next_in(ms(50), "a").done();
}

#[test]
fn of_two_delays_the_earlier_holds_and_the_key_runs_once() {
    for (second, runs_at) in [(70, 50), (30, 30)] {
        let q = Rig::new();
        q.put_with("a", after(50));
        assert_eq!(q.put_with("a", after(second)), Added::Merged);
        q.next_in(ms(runs_at), "a").done();
        assert_eq!(q.held(), "");
    }
}

#[test]
fn delays_end_in_deadline_order() {
    let q = Rig::new();
    q.put_with("first", after(1000));
    q.put_with("second", after(500));
    q.put_with("third", after(250));
    q.pass(secs(2));
    assert_eq!(q.drain(), "third second first");
}

#[test]
fn ties_go_by_when_the_deadline_was_set() {
    let q = Rig::new();
    q.put_with("moved", after(20));
    q.put_with("c a b", after(10));
    q.put_with("moved c", after(10));
    q.put_with("a", after(15));
    assert_eq!(q.held(), "c in 10ms, a in 10ms, b in 10ms, moved in 10ms");
    q.pass(ms(10));
    assert_eq!(q.drain(), "c a b moved");
}

#[test]
fn many_deadlines_stay_in_order_as_they_move_and_go() {
    let clock = ManualClock::new();
    let queue = Queue::builder().manual_clock(&clock).build().unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    let mut expected = Vec::new();
    for step in 0..1500 {
        let key = random.u32(..300);
        expected.retain(|(_, held)| *held != key);
        if step % 4 == 0 {
            queue.remove(&key);
        } else {
            let due = random.u64(1..1000) * 10_000 + step;
            queue.add_with(key, after(due).reschedule()).unwrap();
            expected.push((due, key));
        }
    }
    expected.sort();
    let mut now = 0;
    for (due, key) in expected {
        clock.advance(ms(due - now));
        now = due;
        assert_eq!(queue.stats().ready, 1);
        let task = queue.try_take().unwrap();
        assert_eq!(*task.key(), key);
        task.done();
    }
    assert_eq!(queue.snapshot(), []);
}

#[test]
fn a_key_whose_delay_ends_joins_the_end_of_the_order() {
    let q = Rig::new();
    q.put_with("delayed", after(10));
    q.put("before");
    q.pass(ms(10));
    q.put("behind");
    assert_eq!(q.drain(), "before delayed behind");
}

#[test]
fn an_add_overtakes_a_delay_and_no_stale_timer_fires() {
    let q = Rig::new();
    q.add_after("a", HOUR).unwrap();
    assert_eq!(q.put("a"), Added::Merged);
    let a = q.next("a");
    assert_eq!(q.held(), "a running");
    a.done();
    q.pass(HOUR);
    assert_eq!(q.held(), "");
}

#[test]
fn a_delay_for_a_ready_key_merges_and_is_settled() {
    let q = Rig::new();
    q.put("a b");
    assert_eq!(q.put_with("a", after(10)), Added::Merged);
    assert_eq!(q.drain(), "a b");
    assert_eq!(q.held(), "");
}

#[test]
fn a_delay_of_zero_is_due_at_once() {
    let q = Rig::new();
    q.add_after("a", ZERO).unwrap();
    q.next("a").requeue_after(ZERO);
    assert_eq!(q.held(), "a ready");
}

#[test]
fn the_longest_delay_is_exact() {
    let q = Rig::new();
    q.pass(Duration::MAX);
    q.add_after("a", Duration::MAX).unwrap();
    assert_eq!(q.snapshot()[0].due_in, Duration::MAX);
    q.next_in(Duration::MAX, "a").requeue_after(Duration::MAX);
    q.next_in(Duration::MAX, "a").retry_after(Duration::MAX);
    q.next_in(Duration::MAX, "a").postpone(Duration::MAX);
    q.next_in(Duration::MAX, "a").done();
}

#[test]
fn a_delay_asked_for_during_a_run_counts_from_the_add_unless_a_failure_holds_the_key_longer() {
    for (verdict, hold) in VERDICTS.into_iter().zip(crate::HOLDS) {
        let q = Rig::new();
        let a = q.start("a");
        assert_eq!(q.put_with("a", after(3)), Added::New);
        assert_eq!(q.put_with("a", after(9)), Added::Merged);
        q.pass(ms(1));
        assert_eq!(q.held(), "a running");
        verdict(a);
        let wait = hold.max(ms(2));
        assert_eq!(q.held(), format!("a in {wait:?}"));
        q.next_in(wait, "a").done();
        assert_eq!(q.held(), "");
    }
}

#[test]
fn a_delay_that_ends_during_the_run_waits_for_it_and_takes_in_later_adds() {
    let q = Rig::new();
    let a = q.start("a");
    q.put_with("a", after(10));
    q.pass(ms(10));
    assert_eq!(q.held(), "a running");
    assert_eq!(q.put_with("a", after(10)), Added::Merged);
    a.requeue_after(HOUR);
    assert_eq!(q.drain(), "a");
    assert_eq!(q.held(), "");
}

#[test]
fn an_add_during_a_run_settles_a_delay_asked_for_in_it() {
    let q = Rig::new();
    let a = q.start("a");
    q.put_with("a", after(10));
    assert_eq!(q.put("a"), Added::Merged);
    a.done();
    assert_eq!(q.drain(), "a");
    assert_eq!(q.held(), "");
}

#[test]
fn a_requeue_counts_from_the_verdict_and_overtakes_a_later_delay() {
    let q = Rig::new();
    let a = q.start("a");
    q.put_with("a", after(100));
    q.pass(ms(30));
    a.requeue_after(ms(10));
    q.next_in(ms(10), "a").done();
    assert_eq!(q.held(), "");
}

#[test]
fn one_clock_drives_every_queue_that_is_left() {
    let q = Rig::new();
    q.put_with("a", after(30));
    q.pass(ms(20));
    let sibling = || Queue::builder().manual_clock(&q.clock).build().unwrap();
    let (dropped, kept) = (sibling(), sibling());
    dropped.add_after("b", ms(10)).unwrap();
    kept.add_after("c", ms(10)).unwrap();
    drop(dropped);

    q.next_in(ms(10), "a").done();
    assert_eq!(describe(&kept.snapshot()), "c ready");
}
