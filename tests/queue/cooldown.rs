//! `cooldown`: the least time between a key's runs.

use std::time::Duration;

use requeue::{Added, DelayReason, Rate, TakeError, Task};

use crate::VERDICTS;
use crate::rig::*;

const GAP: Duration = secs(10);

fn cooling() -> Rig {
    Rig::with(|q| q.cooldown(GAP))
}

#[test]
fn a_key_that_is_added_by_each_of_its_runs_runs_once_a_gap() {
    let q = cooling();
    let mut a = q.start("a");
    for _ in 0..3 {
        q.put("a");
        // The gap counts from the end of a run.
        q.pass(secs(3));
        a.done();
        a = q.next_in(GAP, "a");
    }
    a.done();
}

#[test]
fn adds_in_the_gap_merge_into_one_run_at_its_end() {
    let q = cooling();
    q.start("a").done();
    q.pass(secs(4));
    assert_eq!([q.put("a"), q.put("a")], [Added::New, Added::Merged]);
    assert_eq!(q.info(&"a").unwrap().delayed_by, Some(DelayReason::Cooldown));
    assert_eq!(q.held(), "a in 6s");
    q.next_in(secs(6), "a").done();
    assert_eq!(q.held(), "");
}

#[test]
fn it_holds_after_any_verdict_and_against_a_removal_or_a_reschedule() {
    let postpone: fn(Task<Key>) = |task| task.postpone(ZERO);
    for verdict in VERDICTS.into_iter().chain([postpone]) {
        let q = cooling();
        verdict(q.start("a"));
        q.remove(&"a");
        q.put("a");
        q.put_with("a", plain().reschedule());
        q.next_in(GAP, "a").done();
    }
}

#[test]
fn a_key_that_only_cools_is_not_held() {
    let q = Rig::with(|q| q.cooldown(GAP).capacity(1));
    q.start("a").done();
    assert_eq!((q.held().as_str(), q.info(&"a")), ("", None));
    assert_eq!(q.wait_idle_timeout(ZERO), Ok(()));
    assert!(!q.remove(&"a") && !q.set_priority(&"a", 1));
    assert_eq!(q.try_add("b"), Ok(Added::New));
    assert!(q.try_add("a").is_err());
}

#[test]
fn a_retry_comes_due_as_usual_and_then_waits_out_the_gap() {
    let q = Rig::with(|q| q.cooldown(GAP).retry_rate(Rate::new(1, HOUR)));
    q.start("a").retry_after(secs(1));
    assert_eq!(q.held(), "a in 1s");
    q.pass(secs(1));
    assert_eq!(q.held(), "a in 9s retries=1");
    q.put_with("b", limited());
    q.next_in(secs(9), "a").done();
    q.next_in(HOUR - secs(9), "b").done();
}

#[test]
fn a_drain_includes_the_last_edit() {
    let q = cooling();
    q.start("a").done();
    let b = q.start("b");
    q.put("a b");
    q.close();
    b.done();
    assert_eq!((q.drain().as_str(), q.refusal()), ("a b", TakeError::Closed));
}

#[test]
fn zero_is_no_cooldown_and_the_longest_one_is_valid() {
    for (gap, runs) in [(ZERO, "a"), (Duration::MAX, "")] {
        let q = Rig::with(|q| q.cooldown(gap));
        q.start("a").done();
        q.put("a");
        assert_eq!(q.drain(), runs);
    }
}
