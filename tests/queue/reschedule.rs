//! `AddOptions::reschedule`.

use requeue::Added;

use crate::rig::*;

#[test]
fn it_replaces_the_due_time_with_a_later_or_an_earlier_one() {
    for due in [30, 70] {
        let q = Rig::new();
        assert_eq!(q.put_with("a", after(50).reschedule()), Added::New);
        assert_eq!(q.put_with("a", after(due).reschedule()), Added::Merged);
        q.next_in(ms(due), "a").done();
        assert_eq!(q.held(), "");
    }
}

#[test]
fn it_drops_every_request_but_keeps_the_count_and_priority() {
    let q = Rig::with(|q| q.debounce(ms(20), ms(20)));
    q.put_with("a", after(0).retries(1).priority(2));
    q.next("a").retry();
    q.put("a");
    q.put_with("a", after(30));
    q.put_with("a", after(70).reschedule());
    let _a = q.next_in(ms(70), "a");
    assert_eq!(q.held(), "a running retries=1 priority=2");
}

#[test]
fn a_delay_or_a_rate_limit_takes_a_ready_key_back() {
    let q = Rig::new();
    q.put("a b c");
    assert_eq!(q.put_with("a", after(9).reschedule()), Added::Merged);
    q.put_with("b", limited().reschedule());
    assert_eq!(q.held(), "c ready, b in 5ms, a in 9ms");
}

#[test]
fn without_one_a_ready_key_keeps_its_place() {
    for q in [Rig::new(), Rig::with(|q| q.debounce(HOUR, HOUR))] {
        q.put_with("a b c", after(0));
        q.put_with("b", after(0).reschedule());
        q.put_with("a", plain().reschedule());
        assert_eq!(q.drain(), "a b c");
        assert_eq!(q.held(), "");
    }
}

#[test]
fn it_takes_a_due_rerun_back_too() {
    let q = Rig::new();
    let a = q.start("a");
    q.put("a");
    assert_eq!(q.put_with("a", after(9).reschedule()), Added::Merged);
    q.close();
    assert!(q.take().is_none());
    a.done();
    assert_eq!(q.held(), "a in 9ms");
}

#[test]
fn it_overtakes_a_postponement_and_ends_it() {
    let q = Rig::new();
    q.start("a").postpone(HOUR);
    q.start("b").postpone(HOUR);
    q.put_with("a", plain().reschedule());
    q.put_with("b", after(9).reschedule());
    assert_eq!(q.held(), "a ready, b in 9ms");
    q.put("b");
    assert_eq!(q.drain(), "a b");
}

#[test]
fn a_rate_limited_one_replaces_a_retry() {
    let q = Rig::new();
    q.start("a").retry_after(HOUR);
    q.put_with("a", limited().reschedule());
    assert_eq!(q.next_in(ms(5), "a").retries(), 0);
}

#[test]
fn a_plain_one_starts_the_debounce_anew() {
    let q = Rig::with(|q| q.debounce(ms(20), ms(20)));
    q.put("a");
    q.pass(ms(15));
    q.put_with("a", plain().reschedule());
    q.next_in(ms(20), "a").done();
}
