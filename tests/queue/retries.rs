//! Backoff, the retry count, and rate-limited adds.

use std::panic::catch_unwind;

use requeue::{Added, Backoff, Task};

use crate::Verdict;
use crate::rig::*;

/// Runs "a", fails it `times` times on the default backoff, and returns the run after that.
fn failed(q: &Rig, times: u32) -> Task<Key> {
    (0..times).fold(q.start("a"), |task, retries| {
        assert_eq!(task.retries(), retries);
        task.retry();
        q.next_in(ms(5 << retries.min(14)), "a")
    })
}

#[test]
fn fifteen_retries_back_off_from_5_ms_to_82_s() {
    let q = Rig::new();
    failed(&q, 14).retry();
    assert_eq!(q.held(), "a in 81.92s retries=14");
}

#[test]
fn the_count_rises_when_the_retry_comes_due() {
    let q = Rig::new();
    q.start("a").retry();
    assert_eq!(q.held(), "a in 5ms");
    q.pass(ms(5));
    assert_eq!(q.held(), "a ready retries=1");
    let _a = q.next("a");
    assert_eq!(q.held(), "a running retries=1");
}

#[test]
fn retry_after_replaces_the_backoff_and_counts() {
    let q = Rig::new();
    q.start("a").retry_after(ms(70));
    q.next_in(ms(70), "a").retry_after(ZERO);
    assert_eq!(q.held(), "a ready retries=2");
}

#[test]
fn adds_that_overtake_the_backoff_use_up_no_retries() {
    let q = Rig::new();
    let mut a = failed(&q, 8);
    for _ in 0..20 {
        a.retry();
        assert_eq!(q.put("a"), Added::Merged);
        a = q.next_in(secs(1), "a");
        q.put("a");
        a.retry();
        a = q.next_in(secs(1), "a");
    }
    assert_eq!(a.retries(), 8);
    a.done();
    assert_eq!(q.held(), "");
}

#[test]
fn a_retry_counts_only_if_its_own_delay_is_over_when_the_key_comes_due() {
    for (delay, held) in [(1999, "a ready"), (2000, "a ready retries=1")] {
        for is_during_the_run in [false, true] {
            let q = Rig::with(|q| q.backoff(Backoff::constant(secs(2))));
            let a = q.start("a");
            if is_during_the_run {
                q.put_with("a", after(delay));
                a.retry();
            } else {
                a.retry();
                q.put_with("a", after(delay));
            }
            q.pass(HOUR);
            assert_eq!(q.held(), held);
        }
    }
}

#[test]
fn success_and_giving_up_reset_the_count_of_a_key_that_stays() {
    let verdicts: [Verdict; 3] = [Task::done, Task::give_up, |task| task.requeue_after(HOUR)];
    for verdict in verdicts {
        let q = Rig::new();
        let a = failed(&q, 3);
        q.put("a");
        verdict(a);
        q.pass(secs(1));
        assert_eq!(q.held(), "a ready");
    }
}

#[test]
fn a_failure_after_a_requeue_starts_from_the_base_delay() {
    let q = Rig::new();
    failed(&q, 5).requeue_after(secs(1));
    q.next_in(secs(1), "a").retry();
    assert_eq!(q.held(), "a in 5ms");
}

#[test]
fn a_key_that_was_given_up_starts_afresh() {
    let q = Rig::new();
    failed(&q, 3).give_up();
    assert_eq!(q.held(), "");
    assert_eq!(q.start("a").retries(), 0);
}

#[test]
fn ten_thousand_failures_never_shrink_the_delay() {
    let q = Rig::new();
    let mut a = failed(&q, 18);
    for _ in 18..10_000 {
        a.retry();
        a = q.next_in(ms(81_920), "a");
    }
    assert_eq!(a.retries(), 10_000);
}

#[test]
fn the_count_stops_at_its_maximum() {
    let q = Rig::new();
    q.put_with("a", plain().retries(u32::MAX));
    q.next("a").retry();
    assert_eq!(q.next_in(ms(81_920), "a").retries(), u32::MAX);
}

#[test]
fn keys_and_queues_that_share_a_backoff_count_apart() {
    let backoff = Backoff::default();
    let [one, other] = [(); 2].map(|()| Rig::with(|q| q.backoff(backoff.clone())));
    failed(&one, 3).retry();
    one.start("b").retry();
    other.start("a").retry();
    assert_eq!(one.held(), "b in 5ms, a in 40ms retries=3");
    assert_eq!(other.held(), "a in 5ms");
}

#[test]
fn a_task_dropped_without_a_verdict_is_retried() {
    let q = Rig::new();
    drop(q.start("a"));
    let b = q.start("b");
    catch_unwind(move || panic!("while running {}", b.key())).unwrap_err();
    assert_eq!(q.held(), "a in 5ms, b in 5ms");
    assert_eq!(q.totals(), "added=2 started=2 retried=2");
}

#[test]
fn rate_limited_adds_never_back_off_further() {
    let q = Rig::new();
    for _ in 0..3 {
        assert_eq!(q.add_rate_limited("a"), Ok(Added::New));
        let a = q.next_in(ms(5), "a");
        assert_eq!(a.retries(), 0);
        a.done();
    }
}

#[test]
fn of_two_rate_limited_adds_the_earlier_holds() {
    let q = Rig::new();
    q.put_with("a", limited().after(ms(50)));
    assert_eq!(q.add_rate_limited("a"), Ok(Added::Merged));
    q.put_with("b a", limited());
    q.pass(ms(2));
    q.put_with("a", limited());
    assert_eq!(q.held(), "a in 3ms, b in 3ms");
}

#[test]
fn a_rate_limited_add_waits_out_the_backoff_for_the_keys_count_without_raising_it() {
    let q = Rig::new();
    q.put_with("a", after(1000).retries(3));
    q.put_with("a", limited());
    assert_eq!(q.next_in(ms(40), "a").retries(), 3);
}

#[test]
fn a_rate_limited_add_merges_into_a_retry_and_never_overtakes_it() {
    let q = Rig::new();
    q.start("a").retry_after(ms(100));
    assert_eq!(q.put_with("a", limited()), Added::Merged);
    assert_eq!(q.next_in(ms(100), "a").retries(), 1);
}

#[test]
fn a_retry_replaces_a_rate_limited_add_that_is_not_yet_due() {
    for (run_time, held) in [(HOUR - NANO, "a in 3600s"), (HOUR, "a in 1s")] {
        let q = Rig::with(|q| q.backoff(Backoff::constant(HOUR)));
        let a = q.start("a");
        assert_eq!(q.put_with("a", limited()), Added::New);
        q.pass(run_time);
        a.retry();
        assert_eq!(q.held(), held);
    }
}

#[test]
fn a_rate_limited_add_outlives_the_run_it_was_made_in() {
    let q = Rig::new();
    let a = failed(&q, 2);
    q.put_with("a", limited());
    a.done();
    assert_eq!(q.held(), "a in 20ms");
}

#[test]
fn of_a_delay_and_a_rate_limit_in_one_add_the_longer_holds() {
    let q = Rig::new();
    q.put_with("long", after(9).rate_limited());
    q.put_with("short", after(2).rate_limited());
    assert_eq!(q.held(), "short in 5ms, long in 9ms");
}

#[test]
fn the_default_backoff_serves_when_from_fn_panics() {
    let q = Rig::with(|q| q.backoff(Backoff::from_fn(|_| panic!("no delay"))));
    failed(&q, 2).retry();
    q.put_with("b", limited());
    assert_eq!(q.held(), "b in 5ms, a in 20ms retries=2");
}

#[test]
fn restoring_a_count_never_lowers_it() {
    let q = Rig::new();
    q.put_with("a", plain().retries(4));
    q.put_with("a", plain().retries(2));
    q.put_with("b", plain().retries(1));
    q.put_with("b", plain().retries(3));
    assert_eq!(q.held(), "a ready retries=4, b ready retries=3");
}

#[test]
fn a_restored_count_sets_the_delay_of_the_same_add() {
    let q = Rig::new();
    q.put_with("a", limited().retries(2));
    assert_eq!(q.held(), "a in 20ms retries=2");
}

#[test]
fn a_task_backs_off_by_the_count_it_was_handed_out_with() {
    let q = Rig::new();
    let a = q.start("a");
    q.put_with("a", after(1000).retries(6));
    assert_eq!(a.retries(), 0);
    a.retry();
    assert_eq!(q.next_in(ms(5), "a").retries(), 7);
}
