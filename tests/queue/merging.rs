//! A key is held once, runs on one thread at a time, and runs again if added meanwhile.

use requeue::{Added, TakeError};

use crate::rig::*;
use crate::{HOLDS, VERDICTS};

#[test]
fn ready_keys_run_first_in_first_out() {
    let q = Rig::new();
    q.put("c a b");
    assert_eq!(q.drain(), "c a b");
    assert_eq!(q.refusal(), TakeError::Empty);
}

#[test]
fn a_key_added_twice_is_held_once() {
    let q = Rig::new();
    let answers = ["foo", "bar", "foo"].map(|key| (q.put(key), q.stats().ready));
    assert_eq!(answers, [(Added::New, 1), (Added::New, 2), (Added::Merged, 2)]);
}

#[test]
fn a_merge_keeps_the_keys_place() {
    let q = Rig::new();
    q.put("a b c b a");
    assert_eq!(q.drain(), "a b c");
}

#[test]
fn a_finished_key_is_new_again() {
    let q = Rig::new();
    q.start("a").done();
    assert_eq!(q.put("a"), Added::New);
    assert_eq!(q.drain(), "a");
}

#[test]
fn a_running_key_is_not_handed_out_again_but_others_are() {
    let q = Rig::new();
    let _a = q.start("a");
    q.put("a b");
    assert_eq!(q.drain(), "b");
    assert_eq!(q.held(), "a running");
}

#[test]
fn adds_during_a_run_merge_into_one_more_run_whatever_the_verdict() {
    for (verdict, hold) in VERDICTS.into_iter().zip(HOLDS) {
        let q = Rig::new();
        let a = q.start("a");
        assert_eq!([q.put("a"), q.put("a")], [Added::New, Added::Merged]);
        verdict(a);
        assert_eq!(q.info(&"a").unwrap().due_in, hold);
        q.pass(hold);
        assert_eq!(q.drain(), "a");
        assert_eq!(q.held(), "");
    }
}

#[test]
fn a_rerun_joins_the_order_when_the_run_ends() {
    let q = Rig::new();
    let a = q.start("a");
    q.put("a b");
    a.done();
    q.put("c");
    assert_eq!(q.drain(), "b a c");
}

#[test]
fn runs_may_end_in_any_order() {
    let q = Rig::new();
    let [a, b, c] = ["a", "b", "c"].map(|key| q.start(key));
    q.put("a b c");
    b.done();
    c.done();
    a.done();
    assert_eq!(q.drain(), "b c a");
}

#[test]
fn clones_of_a_handle_share_one_queue() {
    let q = Rig::new();
    q.put("a");
    let other = q.queue.clone();
    assert_eq!(other.add("a"), Ok(Added::Merged));
    drop(other);
    assert_eq!(q.put("b"), Added::New);
    assert_eq!(q.drain(), "a b");
}

#[test]
fn a_task_or_an_enqueuer_outlives_the_last_queue_handle() {
    let q = Rig::new();
    let (a, words) = (q.start("a"), q.enqueuer(|word: &Key| Ok(Some(*word))));
    drop(q);
    assert_eq!(words.enqueue(&"a").unwrap(), Some(Added::New));
    a.done();
    assert_eq!(words.enqueue(&"a").unwrap(), Some(Added::Merged));
}
