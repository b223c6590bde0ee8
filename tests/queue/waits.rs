//! What `wait_idle` and `wait_settled` answer without blocking.

use requeue::Rate;
use requeue::WaitError::{self, Closed, Timeout};

use crate::rig::*;

/// The answers of `wait_idle_timeout` and `wait_settled_timeout`.
fn answers(q: &Rig) -> [Result<(), WaitError>; 2] {
    [q.wait_idle_timeout(ZERO), q.wait_settled_timeout(ZERO)]
}

#[test]
fn an_empty_queue_is_idle_and_settled_even_when_closed() {
    let q = Rig::new();
    assert_eq!([q.wait_idle(), q.wait_settled()], [Ok(()), Ok(())]);
    q.close_now();
    assert_eq!(answers(&q), [Ok(()), Ok(())]);
}

#[test]
fn a_ready_or_running_key_is_neither() {
    let q = Rig::new();
    q.put("a");
    assert_eq!(answers(&q), [Err(Timeout), Err(Timeout)]);
    let a = q.next("a");
    assert_eq!(answers(&q), [Err(Timeout), Err(Timeout)]);
    a.done();
    assert_eq!(answers(&q), [Ok(()), Ok(())]);
}

#[test]
fn a_key_that_requeues_itself_is_settled_but_never_idle() {
    let q = Rig::new();
    q.start("a").requeue_after(HOUR);
    assert_eq!(answers(&q), [Err(Timeout), Ok(())]);
}

#[test]
fn a_draining_queue_is_not_closed_to_waiters_until_nothing_can_run() {
    let q = Rig::new();
    q.put("a");
    q.close();
    assert_eq!(answers(&q), [Err(Timeout), Err(Timeout)]);
    let a = q.next("a");
    assert_eq!(answers(&q), [Err(Timeout), Err(Timeout)]);
    a.retry();
    assert_eq!(answers(&q), [Err(Closed), Ok(())]);
}

#[test]
fn keys_left_by_close_now_end_both_waits_once_nothing_runs() {
    let q = Rig::new();
    let a = q.start("a");
    q.put("b");
    q.close_now();
    assert_eq!(answers(&q), [Err(Timeout), Err(Timeout)]);
    a.done();
    assert_eq!(answers(&q), [Err(Closed), Err(Closed)]);
    assert_eq!([q.wait_idle(), q.wait_settled()], answers(&q));
}

#[test]
fn a_key_that_waits_for_a_run_token_is_not_settled() {
    let q = Rig::with(|q| q.run_rate(Rate::new(1, HOUR)));
    q.put("a b");
    q.close();
    assert_eq!(q.drain(), "a");
    assert_eq!(answers(&q), [Err(Timeout), Err(Timeout)]);
}
