//! `debounce`, here with 20 ms of quiet and a wait of at most 100 ms.

use std::time::Duration;

use requeue::{Added, TakeError};

use crate::rig::*;

fn debounced() -> Rig {
    Rig::with(|q| q.debounce(ms(20), ms(100)))
}

/// Adds "a" `times` times, `gap` apart, and checks that it does not run meanwhile.
fn edit(q: &Rig, times: usize, gap: Duration) {
    assert_eq!(q.put("a"), Added::New);
    for _ in 1..times {
        q.pass(gap);
        assert_eq!(q.put("a"), Added::Merged);
        assert_eq!(q.refusal(), TakeError::Empty);
    }
}

#[test]
fn ten_adds_in_a_burst_give_one_run_after_the_last() {
    let q = debounced();
    edit(&q, 10, ms(5));
    q.next_in(ms(20), "a").done();
    assert_eq!(q.held(), "");
}

#[test]
fn endless_adds_run_at_the_maximum_wait_which_then_starts_anew() {
    let q = debounced();
    edit(&q, 7, ms(15));
    let a = q.next_in(ms(10), "a");
    edit(&q, 7, ms(15));
    a.done();
    q.next_in(ms(10), "a").done();
}

#[test]
fn every_plain_way_to_add_is_debounced() {
    let q = debounced();
    q.add_ref(&"a").unwrap();
    q.try_add("b").unwrap();
    q.put_with("c", priority(1));
    assert_eq!(q.held(), "a in 20ms, b in 20ms, c in 20ms priority=1");
}

#[test]
fn adds_with_a_delay_or_a_rate_limit_are_not() {
    let q = debounced();
    q.put_with("now", after(0));
    q.put_with("soon", after(1));
    q.put_with("limited", limited());
    assert_eq!(q.held(), "now ready, soon in 1ms, limited in 5ms");
}

#[test]
fn a_ready_key_or_a_due_rerun_is_not_put_off() {
    let q = debounced();
    let a = q.start("a");
    q.put_with("a b", after(0));
    assert_eq!([q.put("a"), q.put("b")], [Added::Merged; 2]);
    a.done();
    assert_eq!(q.drain(), "b a");
    assert_eq!(q.held(), "");
}

#[test]
fn a_sooner_delay_or_retry_holds_and_settles_the_debounce() {
    let q = debounced();
    q.put_with("a", after(10));
    q.start("b").retry();
    q.put("a b");
    q.pass(ms(10));
    assert_eq!(q.held(), "b ready retries=1, a ready");
    assert_eq!(q.drain(), "b a");
    assert_eq!(q.held(), "");
}

#[test]
fn a_debounce_overtakes_a_later_retry_without_counting_it() {
    let q = Rig::with(|q| q.debounce(secs(2), secs(2)).backoff(requeue::Backoff::constant(HOUR)));
    q.start("a").retry();
    q.put("a");
    assert_eq!(q.next_in(secs(2), "a").retries(), 0);
}

#[test]
fn a_delay_holds_once_the_debounce_moves_past_it() {
    let q = debounced();
    q.put_with("a", after(30));
    q.put("a");
    q.pass(ms(15));
    assert_eq!(q.held(), "a in 5ms");
    q.put("a");
    q.next_in(ms(15), "a").done();
    assert_eq!(q.held(), "");
}

#[test]
fn a_debounce_that_does_not_move_keeps_its_place() {
    let q = Rig::with(|q| q.debounce(ms(20), ms(20)));
    q.put("a b");
    q.pass(ms(10));
    q.put("a");
    q.pass(ms(10));
    assert_eq!(q.drain(), "a b");
}

#[test]
fn no_quiet_time_means_no_wait_and_the_longest_is_exact() {
    let q = Rig::with(|q| q.debounce(ZERO, ZERO));
    q.put("a");
    assert_eq!(q.held(), "a ready");

    let q = Rig::with(|q| q.debounce(Duration::MAX, Duration::MAX));
    q.put("a");
    q.next_in(Duration::MAX, "a").done();
}

#[test]
fn close_makes_only_debounced_keys_ready_in_deadline_order() {
    let q = debounced();
    q.put_with("timed both", after(10));
    q.put("a b both");
    q.pass(ms(1));
    q.put("a");
    q.put_with("ready", after(0));
    q.close();
    assert_eq!(q.drain(), "ready both b a");
    assert_eq!(q.held(), "timed in 9ms");
}

#[test]
fn close_keeps_an_edit_made_during_the_run() {
    let q = debounced();
    let a = q.start("a");
    q.put("a");
    q.close();
    assert_eq!(q.refusal(), TakeError::Empty);
    a.done();
    assert_eq!(q.drain(), "a");
}

#[test]
fn close_now_leaves_debounced_keys_delayed() {
    let q = debounced();
    q.put("a");
    q.close_now();
    q.close();
    assert_eq!(q.held(), "a in 20ms");
}
