//! Priorities, and `serve_oldest_every`.

use requeue::{Added, Task};

use crate::Verdict;
use crate::rig::*;

const COMEBACKS: [Verdict; 3] =
    [Task::retry, |task| task.requeue_after(ms(5)), |task| task.postpone(ms(5))];

#[test]
fn higher_runs_first_and_each_level_is_first_in_first_out() {
    let q = Rig::new();
    q.put_with("lowest", priority(i32::MIN));
    q.put_with("low1", priority(-1));
    q.put("plain1");
    q.put_with("high1 high2", priority(1));
    q.put_with("plain2", priority(0));
    q.put_with("low2", priority(-1));
    q.put_with("highest", priority(i32::MAX));
    assert_eq!(q.drain(), "highest high1 high2 plain1 plain2 low1 low2 lowest");
}

#[test]
fn a_merge_keeps_the_higher_priority_and_the_place() {
    let q = Rig::new();
    q.put_with("a b a", priority(5));
    assert_eq!(q.put("a"), Added::Merged);
    assert_eq!(q.next("a").priority(), 5);
}

#[test]
fn a_raised_key_joins_the_end_of_its_new_level() {
    let q = Rig::new();
    q.put("a b c");
    q.put_with("x b y", priority(1));
    assert_eq!(q.drain(), "x b y a c");
}

#[test]
fn a_plain_add_raises_a_low_key() {
    let q = Rig::new();
    q.put_with("a b", priority(-5));
    q.put("b");
    assert_eq!(q.drain(), "b a");
}

#[test]
fn a_delayed_add_raises_a_ready_key_at_once() {
    let q = Rig::new();
    q.put("a b");
    q.put_with("b", after(10).priority(1));
    assert_eq!(q.drain(), "b a");
}

#[test]
fn adds_raise_a_delayed_or_postponed_key_and_never_lower_it() {
    let q = Rig::new();
    q.put_with("a", after(10));
    q.start("b").postpone(ms(10));
    q.put_with("a b", after(99).priority(3));
    q.put_with("a b", after(99).priority(2));
    assert_eq!(q.held(), "a in 10ms priority=3, b in 10ms priority=3");
}

#[test]
fn an_urgent_key_is_next_as_soon_as_its_delay_ends() {
    let q = Rig::new();
    for low in 0..100 {
        q.put(format!("low{low}").leak());
    }
    q.put_with("urgent", after(10).priority(1));
    q.next("low0").done();
    q.pass(ms(10));
    q.next("urgent").done();
}

#[test]
fn retries_requeues_and_postponements_keep_the_priority() {
    for comeback in COMEBACKS {
        let q = Rig::new();
        q.put_with("low", priority(-1));
        comeback(q.next("low"));
        q.pass(ms(5));
        q.put("plain");
        q.next("plain").done();
        assert_eq!(q.next("low").priority(), -1);
    }
}

#[test]
fn adds_during_a_run_set_the_next_runs_priority_even_if_lower() {
    let q = Rig::new();
    q.put_with("a", priority(9));
    let a = q.next("a");
    for level in [-3, -1, -2] {
        q.put_with("a", priority(level));
    }
    assert_eq!(q.held(), "a running priority=9");
    a.done();
    assert_eq!(q.held(), "a ready priority=-1");
}

#[test]
fn a_key_that_comes_back_takes_the_higher_of_its_run_and_the_adds() {
    for comeback in COMEBACKS {
        for (added, next) in [(1, 4), (7, 7)] {
            let q = Rig::new();
            q.put_with("a", priority(4));
            let a = q.next("a");
            q.put_with("a", priority(added));
            comeback(a);
            assert_eq!(q.snapshot()[0].priority, next);
        }
    }
}

#[test]
fn every_nth_hand_out_goes_to_the_oldest_key() {
    let q = Rig::with(|q| q.serve_oldest_every(3));
    q.put_with("old1", priority(-2));
    q.put_with("old2", priority(-1));
    q.put_with("a b c d e", priority(1));
    assert_eq!(q.drain(), "a b old1 c d old2 e");
}

#[test]
fn a_low_key_runs_though_urgent_keys_arrive_faster_than_they_run() {
    let q = Rig::with(|q| q.serve_oldest_every(4));
    q.put("low");
    for (arrivals, next) in [("a b", "a"), ("c d", "b"), ("e f", "c"), ("g h", "low")] {
        q.put_with(arrivals, priority(1));
        q.next(next).done();
    }
}

#[test]
fn the_nth_is_counted_over_all_hand_outs_and_nothing_else() {
    let q = Rig::with(|q| q.serve_oldest_every(3));
    q.start("first").done();
    q.refusal();
    q.put("old");
    q.put_with("a b", priority(1));
    assert_eq!(q.drain(), "a old b");
}

#[test]
fn age_counts_from_becoming_ready_and_survives_a_raise() {
    let q = Rig::with(|q| q.serve_oldest_every(1));
    q.put_with("delayed", after(10).priority(9));
    q.put("gone a b c");
    q.pass(ms(10));
    q.put_with("c a", priority(1));
    q.remove(&"gone");
    assert_eq!(q.drain(), "a b c delayed");
}
