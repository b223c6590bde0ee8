//! `close` and `close_now`.

use requeue::{AddError, Queue, TakeError};

use crate::rig::*;

const CLOSES: [fn(&Queue<Key>); 2] = [Queue::close, Queue::close_now];

#[test]
fn a_closed_queue_hands_every_key_back_and_changes_nothing() {
    for close in CLOSES {
        let q = Rig::new();
        q.put_with("held", after(10));
        assert!(!q.is_closed());
        close(&q);
        assert!(q.is_closed());
        for key in ["held", "new"] {
            let refused = Err(AddError::Closed(key));
            assert_eq!(q.add(key), refused);
            assert_eq!(q.add_ref(&key), refused);
            assert_eq!(q.try_add(key), refused);
            assert_eq!(q.add_after(key, NANO), refused);
            assert_eq!(q.add_rate_limited(key), refused);
            let forceful = priority(9).retries(9).reschedule().ignore_capacity();
            assert_eq!(q.add_with(key, forceful), refused);
        }
        assert_eq!(q.held(), "held in 10ms");
        assert_eq!(q.totals(), "added=1");
    }
}

#[test]
fn every_take_ends_on_a_closed_empty_queue() {
    for close in CLOSES {
        let q = Rig::new();
        close(&q);
        assert!(q.take().is_none());
        assert_eq!(q.refusal(), TakeError::Closed);
        assert_eq!(q.take_timeout(HOUR).unwrap_err(), TakeError::Closed);
        assert_eq!(q.take_timeout(ZERO).unwrap_err(), TakeError::Closed);
    }
}

#[test]
fn ready_keys_still_run_after_close() {
    let q = Rig::new();
    q.put("a b");
    q.close();
    q.close();
    assert_eq!(q.drain(), "a b");
    assert_eq!(q.refusal(), TakeError::Closed);
}

#[test]
fn a_rerun_that_was_due_still_runs_after_close() {
    for delay in [0, 10] {
        let q = Rig::new();
        let a = q.start("a");
        q.put_with("a", after(delay));
        q.pass(ms(10));
        q.close();
        assert_eq!(q.refusal(), TakeError::Empty);
        a.retry();
        assert_eq!(q.drain(), "a");
        assert_eq!(q.refusal(), TakeError::Closed);
    }
}

#[test]
fn a_run_with_no_rerun_due_keeps_no_taker_waiting() {
    let q = Rig::new();
    let a = q.start("a");
    q.put_with("a", after(10));
    q.close();
    assert_eq!(q.refusal(), TakeError::Closed);
    q.pass(HOUR);
    a.done();
    assert_eq!(q.held(), "a in 0ns");
}

#[test]
fn delayed_keys_stay_listed_and_never_come_due() {
    for close in CLOSES {
        let q = Rig::new();
        q.put_with("a", after(10));
        q.start("b").retry();
        close(&q);
        q.pass(ms(7));
        assert_eq!(q.held(), "b in 0ns, a in 3ms");
        q.pass(HOUR);
        assert_eq!(q.held(), "b in 0ns, a in 0ns");
        assert_eq!(q.refusal(), TakeError::Closed);
    }
}

#[test]
fn retries_and_requeues_asked_for_after_the_close_are_kept_and_not_run() {
    for close in CLOSES {
        let q = Rig::new();
        let [a, b, c, d] = ["a", "b", "c", "d"].map(|key| q.start(key));
        close(&q);
        a.retry();
        b.retry_after(ZERO);
        c.requeue_after(ZERO);
        d.postpone(ZERO);
        assert_eq!(q.held(), "b in 0ns, c in 0ns, d in 0ns, a in 5ms");
        assert_eq!(q.refusal(), TakeError::Closed);
    }
}

#[test]
fn close_now_hands_out_nothing_more_in_any_order_with_close() {
    for closes in [&[1][..], &[0, 1], &[1, 0]] {
        let q = Rig::new();
        let a = q.start("a");
        q.put("a b");
        closes.iter().for_each(|&which| CLOSES[which](&q));
        assert_eq!(q.refusal(), TakeError::Closed);
        a.done();
        assert!(q.take().is_none());
        assert_eq!(q.held(), "b ready, a ready");
    }
}
