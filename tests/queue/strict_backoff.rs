//! `strict_backoff`: each failure counts, whatever is added.

use requeue::{AddOptions, Added, Backoff, QueueBuilder, TakeError, ThreadPool};

use crate::rig::*;

fn strict(queue: QueueBuilder<Key>) -> QueueBuilder<Key> {
    queue.strict_backoff().backoff(Backoff::exponential(secs(1), HOUR))
}

fn requests() -> [AddOptions; 5] {
    [plain(), after(0), after(1), limited(), plain().interrupt()]
}

#[test]
fn a_run_that_adds_its_own_key_and_fails_runs_once_while_time_stands_still() {
    let q = Rig::with(strict);
    let mut a = q.start("a");
    for (retries, wait) in [(1, 1), (2, 2), (3, 4)] {
        q.put("a");
        a.retry();
        a = q.next_in(secs(wait), "a");
        assert_eq!(a.retries(), retries);
    }
    a.done();
}

#[test]
fn no_request_during_the_run_or_after_it_hastens_the_retry() {
    for request in requests() {
        for q in [Rig::with(strict), Rig::with(|q| strict(q).debounce(ms(2), ms(2)))] {
            let a = q.start("a");
            q.put_with("a", request.clone());
            a.retry();
            assert_eq!(q.put_with("a", request.clone().priority(2)), Added::Merged);
            assert_eq!(q.held(), "a in 1s priority=2");
            q.next_in(secs(1), "a").done();
            assert_eq!(q.held(), "");
        }
    }
}

#[test]
fn a_close_does_not_hasten_the_retry() {
    let q = Rig::with(strict);
    let a = q.start("a");
    q.put("a");
    q.close();
    a.retry();
    assert_eq!((q.held().as_str(), q.refusal()), ("a in 1s", TakeError::Closed));
}

#[test]
fn a_reschedule_after_the_run_moves_the_retry() {
    let q = Rig::with(strict);
    q.start("a").retry();
    q.put_with("a", plain().reschedule());
    assert_eq!(q.held(), "a ready");
}

#[test]
fn a_reschedule_during_the_run_hastens_the_retry_to_its_own_time() {
    for (request, held) in [
        (plain(), "a ready"),
        (after(300), "a in 300ms"),
        (after(5000), "a in 2s"),
        (limited(), "a in 2s"),
    ] {
        let q = Rig::with(strict);
        let a = q.start("a");
        q.put_with("a", request.reschedule());
        q.put("a");
        a.retry_after(secs(2));
        assert_eq!(q.held(), held);
    }
}

#[test]
fn an_add_during_a_run_that_is_given_up_waits_for_the_first_delay() {
    for (request, held) in
        [(plain(), "a in 1s"), (after(1000), "a in 1s"), (after(1001), "a in 1.001s")]
    {
        let q = Rig::with(strict);
        q.put_with("a", plain().retries(5));
        let a = q.next("a");
        q.put_with("a", request);
        a.give_up();
        assert_eq!(q.held(), held);
    }
}

#[test]
fn a_key_that_succeeded_or_has_left_is_as_prompt_as_ever() {
    let q = Rig::with(strict);
    let a = q.start("a");
    q.put("a");
    a.done();
    q.next("a").give_up();
    q.start("a").retry();
    q.remove(&"a");
    q.put("a");
    assert_eq!(q.held(), "a ready");
}

#[test]
fn a_workers_reschedule_after_the_close_does_not_hasten_the_retry() {
    let q = Rig::with(strict);
    q.put("a");
    let pool = ThreadPool::builder(&q.queue).workers(1).run(|_: &Key, _| {
        q.close();
        q.put_with("a", plain().reschedule());
        Err("down".into())
    });
    assert_eq!(pool.unwrap().stats.started, 1);
    assert_eq!(q.held(), "a in 1s");
}

#[test]
fn a_reschedule_whose_time_has_passed_during_the_run_leaves_only_the_debounce_to_wait_for() {
    // The later add merges into a retry. After a give-up it is an add like any other.
    let endings: [(crate::Verdict, _); 2] =
        [(|task| task.retry_after(HOUR), "a ready"), (|task| task.give_up(), "a in 500ms")];
    for (end, held) in endings {
        let q = Rig::with(|q| strict(q).debounce(secs(2), secs(60)));
        let a = q.start("a");
        q.put_with("a", plain().reschedule());
        q.pass(secs(1));
        q.put("a");
        q.pass(ms(1500));
        end(a);
        assert_eq!(q.held(), held);
    }
}

#[test]
fn giving_up_a_cancelled_run_does_not_hold_back_the_key_that_was_added_since() {
    let q = Rig::with(strict);
    q.put_with("a", plain().retries(3));
    let a = q.next("a");
    q.cancel(&"a");
    q.put("a");
    a.give_up();
    assert_eq!(q.held(), "a ready");
}

#[test]
fn in_a_closed_queue_an_overdue_reschedule_is_listed_by_the_time_that_it_asked_for() {
    let q = Rig::with(|q| q.strict_backoff());
    q.put("early");
    let task = q.take().unwrap();
    q.add_with("early", requeue::AddOptions::new().after(secs(1)).reschedule()).unwrap();
    q.add_after("late", secs(2)).unwrap();
    q.close();
    q.pass(secs(3));
    task.retry();
    assert_eq!(Vec::from_iter(q.snapshot().into_iter().map(|info| info.key)), ["early", "late"]);
}

#[test]
fn a_drain_includes_a_run_that_was_rescheduled_for_now_before_the_close() {
    let q = Rig::with(strict);
    let a = q.start("a");
    q.put_with("a", plain().reschedule());
    q.close();
    a.retry();
    assert_eq!(q.drain(), "a");
}

#[test]
fn a_close_runs_an_add_after_a_give_up_only_if_its_debounce_outlasts_the_hold() {
    for (debounce, runs) in [(ms(999), ""), (secs(1), ""), (ms(1001), "a")] {
        let q = Rig::with(|q| strict(q).debounce(debounce, debounce));
        let a = q.start("a");
        q.put("a");
        a.give_up();
        q.close();
        assert_eq!(q.drain(), runs, "{debounce:?}");
    }
}
