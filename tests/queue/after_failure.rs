//! How soon an add can make a key run after a failure or a give-up.

use requeue::{AddOptions, Added, Backoff, DelayReason, Rate, TakeError};

use crate::rig::*;

/// A queue whose backoff is much longer than a second.
fn slow() -> Rig {
    Rig::with(|q| q.backoff(Backoff::constant(HOUR)))
}

fn requests() -> [AddOptions; 4] {
    [plain(), after(0), after(1), priority(9)]
}

#[test]
fn an_add_during_the_run_or_after_it_waits_for_a_second() {
    for request in requests() {
        let q = slow();
        let [during, later] = ["during", "later"].map(|key| q.start(key));
        q.put_with("during", request.clone());
        during.retry();
        later.retry();
        q.pass(ms(400));
        q.put_with("later", request);
        assert_eq!(q.info(&"later").unwrap().delayed_by, Some(DelayReason::Retry));
        assert_eq!(q.next_in(ms(600), "during").retries(), 0);
        assert_eq!(q.next("later").retries(), 0);
    }
}

#[test]
fn after_that_second_an_add_is_as_prompt_as_ever() {
    let q = slow();
    q.start("a").retry();
    q.pass(secs(1));
    assert_eq!(q.held(), "a in 3599s");
    q.put("a");
    assert_eq!(q.held(), "a ready");
}

#[test]
fn a_key_that_adds_itself_and_fails_has_eight_quick_retries_and_then_one_run_a_second() {
    let q = Rig::new();
    let mut a = q.start("a");
    for (failures, wait) in (1..).zip([5, 10, 20, 40, 80, 160, 320, 640, 1000, 1000, 1000]) {
        q.put("a");
        a.retry();
        a = q.next_in(ms(wait), "a");
        assert_eq!(a.retries(), failures.min(8));
    }
}

#[test]
fn a_key_that_adds_itself_and_is_given_up_runs_once_a_second() {
    let q = Rig::new();
    let mut a = q.start("a");
    for _ in 0..3 {
        q.put("a");
        a.give_up();
        a = q.next_in(secs(1), "a");
    }
    assert_eq!(q.totals(), "added=4 started=4 given_up=3");
}

#[test]
fn a_key_that_is_given_up_and_stays_for_a_timer_waits_for_that_second_too() {
    for (time, held) in [(ms(400), "a in 600ms"), (secs(1), "a ready")] {
        let q = Rig::new();
        let a = q.start("a");
        q.add_after("a", HOUR).unwrap();
        a.give_up();
        assert_eq!(q.held(), "a in 3600s");
        q.pass(time);
        q.put("a");
        assert_eq!(q.held(), held);
    }
}

#[test]
fn a_key_that_has_left_does_not_wait() {
    let q = slow();
    q.start("given-up").give_up();
    q.start("removed").retry();
    q.remove(&"removed");
    q.put("given-up removed");
    assert_eq!(q.held(), "given-up ready, removed ready");
}

#[test]
fn a_failure_that_an_interruption_excuses_holds_nothing_back() {
    let q = slow();
    let a = q.start("a");
    q.put_with("a", plain().interrupt());
    a.retry_after(HOUR);
    assert_eq!(q.held(), "a ready");
}

#[test]
fn no_add_shortens_retry_after() {
    for request in requests().into_iter().chain([limited()]) {
        for q in [Rig::new(), Rig::with(|q| q.debounce(ms(2), ms(2)))] {
            let a = q.start("a");
            q.put_with("a", request.clone());
            a.retry_after(secs(60));
            q.pass(secs(10));
            assert_eq!(q.put_with("a", request.clone()), Added::Merged);
            let a = q.next_in(secs(50), "a");
            assert_eq!(a.retries(), 1);
            a.done();
            assert_eq!(q.held(), "");
        }
    }
}

#[test]
fn a_reschedule_during_the_run_or_after_it_lifts_the_wait() {
    let failures: [crate::Verdict; 2] = [|task| task.retry(), |task| task.retry_after(HOUR)];
    for fail in failures {
        for (request, held) in [(plain(), "a ready, b ready"), (after(7), "a in 7ms, b in 7ms")] {
            let q = slow();
            let [a, b] = ["a", "b"].map(|key| q.start(key));
            q.put_with("a", request.clone().reschedule());
            fail(a);
            fail(b);
            q.put_with("b", request.reschedule());
            assert_eq!(q.held(), held);
        }
    }
}

#[test]
fn of_that_wait_and_a_cooldown_the_later_holds() {
    for (cooldown, wait) in [(ms(300), secs(1)), (secs(3), secs(3))] {
        let q = Rig::with(|q| q.backoff(Backoff::constant(HOUR)).cooldown(cooldown));
        q.start("a").retry();
        q.put("a");
        assert_eq!(q.next_in(wait, "a").retries(), 0);
    }
}

#[test]
fn a_close_lifts_the_second_for_a_key_that_was_added_but_not_retry_after() {
    let q = slow();
    let [failed, given_up, asked] = ["failed", "given-up", "asked"].map(|key| q.start(key));
    q.put("failed given-up asked");
    failed.retry();
    given_up.give_up();
    asked.retry_after(secs(1));
    q.start("not-added").retry();
    q.close();
    assert_eq!((q.drain().as_str(), q.refusal()), ("failed given-up", TakeError::Closed));
    assert_eq!(q.held(), "asked in 1s, not-added in 3600s");
}

#[test]
fn a_token_does_not_cut_short_the_second_after_a_give_up() {
    let q = Rig::with(|q| q.backoff(Backoff::constant(ZERO)).retry_rate(Rate::new(1, ms(100))));
    q.put_with("a", limited());
    let a = q.next("a");
    q.put_with("a", limited());
    a.give_up();
    q.next_in(secs(1), "a").done();
}
