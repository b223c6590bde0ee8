//! `stats` and `snapshot`.

use crate::VERDICTS;
use crate::rig::*;

#[test]
fn each_add_counts_as_added_or_as_merged() {
    let q = Rig::new();
    assert_eq!((q.held(), q.totals()), ("".into(), "".into()));
    let _a = q.start("a");
    q.put("a a b b b");
    q.put_with("c c", after(10));
    assert_eq!(q.totals(), "added=4 merged=4 started=1");
}

#[test]
fn an_ended_run_counts_once_whether_or_not_a_rerun_follows() {
    let counters = "succeeded succeeded retried retried given_up retried";
    for (verdict, counter) in VERDICTS.into_iter().zip(counters.split(' ')) {
        let q = Rig::new();
        verdict(q.start("a"));
        let b = q.start("b");
        q.put("b");
        verdict(b);
        assert_eq!(q.totals(), format!("added=3 started=2 {counter}=2"));
    }
}

#[test]
fn a_queue_is_not_empty_while_a_key_is_ready_running_or_delayed() {
    let q = Rig::new();
    q.put("a");
    assert!(!q.is_empty());
    let task = q.next("a");
    assert!(!q.is_empty());
    task.requeue_after(HOUR);
    assert!(!q.is_empty());
    assert!(q.remove(&"a") && q.is_empty());
}

#[test]
fn a_snapshot_lists_running_then_ready_then_delayed_keys() {
    let q = Rig::new();
    q.put_with("late", after(20));
    q.put_with("soon", after(10));
    let _running = q.start("running");
    q.put("running ready");
    assert_eq!(q.held(), "running running, ready ready, soon in 10ms, late in 20ms");
}

#[test]
fn running_keys_are_listed_as_they_started_with_their_ages() {
    let q = Rig::new();
    q.put("a b");
    q.put_with("c", priority(1));
    q.pass(ms(100));
    let [_c, a, _b] = ["c", "a", "b"].map(|key| q.next(key));
    q.pass(ms(3));
    a.done();
    let _d = q.start("d");
    q.pass(ms(4));
    let ages = Vec::from_iter(q.snapshot().iter().map(|info| (info.key, info.running_for)));
    assert_eq!(ages, [("c", ms(7)), ("b", ms(7)), ("d", ms(4))]);
}

#[test]
fn ready_keys_are_listed_oldest_first_whatever_their_priority_or_group() {
    for q in [Rig::new(), Rig::with(|q| q.fair_by(|key| key.len()))] {
        q.put("a b cc");
        q.put_with("d a", priority(1));
        assert_eq!(q.held(), "a ready priority=1, b ready, cc ready, d ready priority=1");
    }
}

#[test]
fn a_delayed_key_is_listed_once_by_its_soonest_request() {
    let q = Rig::with(|q| q.debounce(ms(20), ms(20)));
    q.put("paced debounced timed");
    q.put_with("paced debounced", after(30));
    q.put_with("debounced timed", after(40).rate_limited());
    q.put_with("timed", after(10));
    q.put_with("paced", limited());
    q.pass(ms(1));
    assert_eq!(q.held(), "paced in 4ms, timed in 9ms, debounced in 19ms");
}

#[test]
fn a_snapshot_restores_into_another_queue() {
    let [old, new] = [Rig::new(), Rig::new()];
    old.put_with("a", priority(3).retries(2));
    old.next("a").retry();
    old.put_with("b c", priority(-1));
    old.close_now();
    for info in old.snapshot() {
        let saved = priority(info.priority).retries(info.retries);
        new.put_with(info.key, saved.after(info.due_in));
    }
    assert_eq!(
        new.held(),
        "b ready priority=-1, c ready priority=-1, a in 20ms retries=2 priority=3"
    );
}
