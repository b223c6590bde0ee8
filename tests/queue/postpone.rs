//! `Task::postpone`: neither success nor failure.

use requeue::{AddOptions, Added, TakeError};

use crate::rig::*;

fn requests() -> [AddOptions; 4] {
    [plain(), after(0), after(1), limited()]
}

fn queues() -> [Rig; 2] {
    [Rig::new(), Rig::with(|q| q.debounce(ms(2), ms(2)))]
}

#[test]
fn it_leaves_the_retry_count_alone() {
    let q = Rig::new();
    q.put_with("a", plain().retries(3));
    q.next("a").postpone(ms(50));
    q.next_in(ms(50), "a").postpone(ZERO);
    assert_eq!(q.held(), "a ready retries=3");
    assert_eq!(q.totals(), "added=1 started=2 postponed=2");
}

#[test]
fn it_absorbs_requests_made_during_the_run_and_after_it() {
    for request in requests() {
        for q in queues() {
            let a = q.start("a");
            q.put_with("a", request.clone());
            a.postpone(ms(50));
            assert_eq!(q.put_with("a", request.clone()), Added::Merged);
            q.next_in(ms(50), "a").done();
            assert_eq!(q.held(), "");
        }
    }
}

#[test]
fn it_absorbs_a_later_delay_too() {
    let q = Rig::new();
    let a = q.start("a");
    q.put_with("a", after(90));
    a.postpone(ms(50));
    q.next_in(ms(50), "a").done();
    assert_eq!(q.held(), "");
}

#[test]
fn it_absorbs_nothing_once_it_is_over() {
    let q = Rig::new();
    q.start("a").postpone(ms(50));
    q.next_in(ms(50), "a").requeue_after(HOUR);
    q.put("a");
    assert_eq!(q.held(), "a ready");
}

#[test]
fn close_does_not_overtake_it() {
    for q in queues() {
        let [a, b] = ["a", "b"].map(|key| q.start(key));
        a.postpone(ms(50));
        q.put("a b");
        q.close();
        b.postpone(ms(60));
        assert_eq!(q.held(), "a in 50ms, b in 60ms");
        assert_eq!(q.refusal(), TakeError::Closed);
    }
}
