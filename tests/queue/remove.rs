//! `Queue::remove`.

use requeue::{Added, Queue, TakeError};

use crate::VERDICTS;
use crate::rig::*;

#[test]
fn an_unknown_key_is_not_removed_or_counted() {
    let q = Rig::new();
    q.put("a");
    assert!(!q.remove(&"b"));
    assert!(q.remove(&"a"));
    assert!(!q.remove(&"a"));
    assert_eq!(q.totals(), "added=1 removed=1");
}

#[test]
fn the_other_ready_keys_keep_their_order() {
    let q = Rig::new();
    q.put("a b c d e");
    assert!(["a", "c", "e"].iter().all(|key| q.remove(key)));
    q.put("f c");
    assert_eq!(q.drain(), "b d f c");
}

#[test]
fn a_key_is_forgotten_whatever_it_waits_for() {
    let q = Rig::with(|q| q.debounce(ms(20), ms(20)));
    q.start("retried").retry();
    q.start("postponed").postpone(ms(9));
    q.put_with("timed all", after(9));
    q.put_with("limited all", limited());
    q.put("debounced all");
    assert_eq!(q.stats().delayed, 6);
    assert!(q.snapshot().iter().all(|info| q.remove(&info.key)));
    q.pass(HOUR);
    assert_eq!(q.held(), "");
}

#[test]
fn a_removed_key_starts_afresh() {
    let q = Rig::new();
    q.put_with("a", priority(3).retries(2));
    q.next("a").postpone(HOUR);
    q.remove(&"a");
    assert_eq!(q.put("a"), Added::New);
    assert_eq!(q.held(), "a ready");
}

#[test]
fn a_running_key_finishes_and_does_not_come_back() {
    let counters = "succeeded succeeded cancelled cancelled given_up cancelled cancelled";
    let mut verdicts = VERDICTS.to_vec();
    verdicts.push(|task| task.postpone(ZERO));
    for (verdict, counter) in verdicts.into_iter().zip(counters.split(' ')) {
        for delay in [0, 10] {
            let q = Rig::new();
            let a = q.start("a");
            q.put_with("a", after(delay));
            assert!(q.remove(&"a"));
            q.pass(HOUR);
            assert_eq!(q.held(), "a running");
            verdict(a);
            assert_eq!(q.held(), "");
            let totals = format!("added=2 started=1 {counter}=1 removed=1");
            assert_eq!(q.totals(), totals);
        }
    }
}

#[test]
fn a_removed_run_is_held_until_it_ends() {
    let q = Rig::new();
    let _a = q.start("a");
    assert!(q.remove(&"a") && q.remove(&"a"));
    q.put("a");
    assert_eq!(q.refusal(), TakeError::Empty);
    assert_eq!(q.stats().removed, 2);
}

#[test]
fn an_add_after_remove_or_cancel_makes_a_new_key_whatever_the_old_run_says() {
    let counters = "succeeded succeeded cancelled cancelled given_up cancelled";
    for take_away in [Queue::remove, Queue::cancel] {
        for (verdict, counter) in VERDICTS.into_iter().zip(counters.split(' ')) {
            let q = Rig::new();
            q.put_with("a", priority(3).retries(2));
            let a = q.next("a");
            q.put_with("a", priority(9));
            assert!(take_away(&q, &"a"));
            assert_eq!(q.put_with("a", after(2)), Added::New);
            verdict(a);
            assert_eq!(q.held(), "a in 2ms", "after a run that counts as {counter}");
            assert_eq!(q.totals(), format!("added=3 started=1 {counter}=1 removed=1"));
        }
    }
}

#[test]
fn a_removed_runs_requeue_does_not_apply_to_the_key_that_was_added_since() {
    let q = Rig::new();
    let a = q.start("a");
    q.remove(&"a");
    q.put_with("a", after(50));
    a.requeue_after(ms(1));
    assert_eq!(q.held(), "a in 50ms");
}

#[test]
fn keys_can_be_removed_from_a_closed_queue() {
    let q = Rig::new();
    let _a = q.start("a");
    q.put("a b");
    q.close();
    assert!(q.remove(&"a") && q.remove(&"b"));
    assert_eq!(q.refusal(), TakeError::Closed);
}

#[test]
fn removing_a_key_from_before_a_lingering_pool_leaves_a_later_key_its_own_time() {
    let q = Rig::new();
    q.put("early");
    let pool = requeue::ThreadPool::builder(&q.queue).workers(1).batches(3).linger(secs(2));
    let _pool = pool.spawn(|_, _| Ok(())).unwrap();
    q.pass(secs(1));
    q.put("late");
    assert!(q.remove(&"early"));
    q.pass(secs(2) - NANO);
    // This gives the worker a moment to take the key too early.
    assert!(q.wait_settled_timeout(ms(10)).is_err());
    assert_eq!(q.held(), "late ready");
    q.pass(NANO);
    q.wait_idle().unwrap();
}
