//! Pausing the queue or a group, and `postpone_group`.

use std::time::Duration;

use requeue::{AddError, TakeError, WaitError};

use crate::grouped::*;
use crate::rig::*;

#[test]
fn during_a_pause_adds_are_accepted_delays_run_out_and_runs_finish() {
    let q = Rig::new();
    let a = q.start("a");
    q.pause();
    q.put_with("b", after(5));
    q.put("c");
    q.pass(ms(5));
    a.done();
    assert_eq!((q.is_paused(), q.refusal()), (true, TakeError::Empty));
    assert_eq!(q.held(), "c ready, b ready");
    q.resume();
    assert_eq!((q.is_paused(), q.drain().as_str()), (false, "c b"));
}

#[test]
fn the_queues_pause_and_a_groups_are_independent() {
    let (q, groups) = grouped();
    q.put("a1 b1");
    q.pause();
    groups.pause(&'a');
    groups.resume(&'b');
    assert_eq!((q.drain().as_str(), groups.stats(&'b').paused), ("", false));
    q.resume();
    assert_eq!(q.drain(), "b1");
    groups.resume(&'a');
    assert_eq!(q.drain(), "a1");
}

#[test]
fn of_two_pauses_the_longer_holds() {
    for pauses in [[1, 5], [5, 1]] {
        let (q, groups) = grouped();
        pauses.into_iter().for_each(|time| groups.pause_for(&'a', secs(time)));
        q.put("a1");
        q.next_in(secs(5), "a1").done();
    }
}

#[test]
fn resume_ends_a_timed_pause_and_an_open_one_together() {
    let (q, groups) = grouped();
    q.put("a1");
    groups.pause(&'a');
    groups.pause_for(&'a', secs(1));
    q.pass(HOUR);
    groups.pause_for(&'a', Duration::MAX);
    assert_eq!(q.refusal(), TakeError::Empty);
    groups.resume(&'a');
    assert_eq!(q.drain(), "a1");
}

#[test]
fn a_pause_of_zero_is_none() {
    let (q, groups) = grouped();
    q.put("a1 b1");
    q.close();
    groups.pause_for(&'a', ZERO);
    assert_eq!(q.drain(), "a1 b1");
}

#[test]
fn after_a_429_nothing_of_that_host_runs_for_thirty_seconds() {
    let (q, _) = grouped();
    q.put("a1 a2 a3 a4 b1");
    q.next("a1").postpone_group(secs(30));
    assert_eq!((q.is_paused(), q.drain().as_str()), (false, "b1"));
    q.next_in(secs(30), "a2").done();
    assert_eq!(q.drain(), "a3 a4 a1");
    assert_eq!(q.totals(), "added=5 started=6 succeeded=5 postponed=1");
}

#[test]
fn postpone_group_pauses_the_group_even_if_the_key_was_removed() {
    let (q, _) = grouped();
    let a1 = q.start("a1");
    q.remove(&"a1");
    a1.postpone_group(secs(30));
    q.put("a2");
    q.next_in(secs(30), "a2").done();
    assert_eq!(q.held(), "");
}

#[test]
fn without_groups_postpone_group_pauses_the_queue() {
    let q = Rig::new();
    q.put("a b c");
    q.next("a").postpone_group(secs(30));
    assert!(q.is_paused());
    q.next_in(secs(30), "b").done();
    assert_eq!(q.drain(), "c a");
}

#[test]
fn resume_ends_a_pause_and_never_cuts_a_postpone_group_short() {
    let ((grouped, groups), whole) = (grouped(), Rig::new());
    for q in [&grouped, &whole] {
        q.put("a1 a2");
        q.next("a1").postpone_group(secs(30));
    }
    groups.pause_for(&'a', HOUR);
    groups.pause(&'a');
    groups.resume(&'a');
    whole.pause();
    whole.resume();
    assert!(groups.stats(&'a').paused && whole.is_paused());
    for q in [grouped, whole] {
        q.next_in(secs(30), "a2").done();
    }
}

#[test]
fn of_two_postponements_of_a_group_the_longer_holds() {
    let (q, _) = grouped();
    q.put("a1 a2 a3");
    let [long, short] = ["a1", "a2"].map(|key| q.next(key));
    long.postpone_group(secs(30));
    short.postpone_group(secs(1));
    q.next_in(secs(30), "a3").done();
}

#[test]
fn one_paused_group_can_fill_the_capacity() {
    let (q, groups) = grouped_with(|q| q.capacity(2));
    groups.pause(&'a');
    q.put("a1 a2");
    assert_eq!(q.try_add("b1"), Err(AddError::Full("b1")));
}

#[test]
fn wait_settled_ignores_paused_keys_but_wait_idle_does_not() {
    for is_whole_queue in [true, false] {
        let (q, groups) = grouped();
        let a1 = q.start("a1");
        q.put("a1 a2");
        if is_whole_queue {
            q.pause()
        } else {
            groups.pause(&'a')
        }
        assert_eq!(q.wait_settled_timeout(ZERO), Err(WaitError::Timeout));
        a1.done();
        assert_eq!(q.wait_settled_timeout(ZERO), Ok(()));
        assert_eq!(q.wait_idle_timeout(ZERO), Err(WaitError::Timeout));
    }
}

#[test]
fn a_drain_neither_waits_for_a_pause_nor_breaks_one() {
    let (q, groups) = grouped();
    q.put("a1 b1 c1 d1");
    groups.pause(&'a');
    groups.pause_for(&'b', secs(1));
    q.close();
    groups.resume(&'a');
    groups.pause_for(&'c', secs(1));
    q.pass(HOUR);
    assert_eq!((q.drain().as_str(), q.refusal()), ("d1", TakeError::Closed));
    assert_eq!(q.held(), "a1 ready, b1 ready, c1 ready");
}

#[test]
fn the_queues_pause_does_not_end_after_a_close() {
    let q = Rig::new();
    q.put("a");
    q.pause();
    q.close();
    q.resume();
    assert_eq!((q.is_paused(), q.refusal()), (true, TakeError::Closed));
    assert_eq!(q.held(), "a ready");
}
