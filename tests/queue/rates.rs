//! `retry_rate` and `run_rate`.

use std::time::Duration;

use requeue::{Backoff, Rate, TakeError};

use crate::rig::*;

fn ten_a_second() -> Rate {
    Rate::new(10, secs(1))
}

fn retry_paced() -> Rig {
    Rig::with(|q| q.retry_rate(ten_a_second()))
}

/// A queue whose retry bucket is empty for the next 100 ms.
fn out_of_tokens() -> Rig {
    let q = retry_paced();
    q.start("spender").retry_after(ZERO);
    q.next("spender").done();
    q
}

#[test]
fn there_is_no_bucket_by_default() {
    let q = Rig::new();
    q.put_with("a b c", limited());
    q.pass(ms(5));
    assert_eq!(q.drain(), "a b c");
}

#[test]
fn retries_and_rate_limited_adds_share_one_bucket() {
    let q = retry_paced();
    q.start("a").retry();
    q.put_with("b", limited());
    q.start("c").retry_after(ms(6));
    q.next_in(ms(5), "a").done();
    q.next_in(ms(100), "b").done();
    assert_eq!(q.next_in(ms(100), "c").retries(), 1);
}

#[test]
fn the_bucket_starts_full_and_never_holds_more_than_its_burst() {
    let q = Rig::with(|q| q.retry_rate(ten_a_second().burst(3)));
    for _ in 0..2 {
        q.put_with("a b c d", limited());
        q.pass(ms(5));
        assert_eq!(q.drain(), "a b c");
        q.next_in(ms(100), "d").done();
        q.pass(HOUR);
    }
}

#[test]
fn adds_delays_requeues_and_postponements_need_no_retry_token() {
    let q = out_of_tokens();
    q.put_with("paced", limited());
    q.start("a").requeue_after(ms(10));
    q.start("b").postpone(ms(10));
    q.put_with("c", after(10));
    q.pass(ms(10));
    assert_eq!(q.held(), "a ready, b ready, c ready, paced in 0ns");
    assert_eq!(q.drain(), "a b c");
    q.next_in(ms(90), "paced").done();
}

#[test]
fn merged_removed_and_overtaken_requests_cost_no_token() {
    let q = out_of_tokens();
    q.put_with("removed overtaken timed a a a b", limited());
    q.put_with("timed", after(50));
    q.pass(ms(10));
    q.remove(&"removed");
    q.put("overtaken");
    q.put_with("overtaken", limited());
    q.pass(ms(40));
    assert_eq!(q.drain(), "overtaken timed");
    q.next_in(ms(50), "a").done();
    q.next_in(ms(100), "b").done();
    assert_eq!(q.held(), "");
}

#[test]
fn a_retry_without_delay_still_needs_a_token() {
    let q = out_of_tokens();
    q.start("a").retry_after(ZERO);
    assert_eq!(q.held(), "a in 0ns");
    assert_eq!(q.next_in(ms(100), "a").retries(), 1);
}

#[test]
fn a_delay_that_ends_while_a_retry_waits_for_a_token_counts_that_retry() {
    let q = out_of_tokens();
    q.start("a").retry();
    q.put_with("a", after(60));
    assert_eq!(q.held(), "a in 5ms");
    assert_eq!(q.next_in(ms(60), "a").retries(), 1);
}

#[test]
fn tokens_go_to_the_earliest_deadline() {
    let q = out_of_tokens();
    q.start("late").retry_after(ms(30));
    q.start("early").retry_after(ms(20));
    q.next_in(ms(100), "early").done();
    q.next_in(ms(100), "late").done();
}

#[test]
fn one_big_advance_equals_many_small_ones() {
    for step in [1, 50, 250] {
        let q = retry_paced();
        q.put_with("a b c d", limited());
        q.put_with("x", after(104));
        q.put_with("y", after(106));
        (0..250 / step).for_each(|_| q.pass(ms(step)));
        assert_eq!(q.drain(), "a x b y c");
        q.next_in(ms(55), "d").done();
    }
}

#[test]
fn a_request_that_comes_due_during_a_run_spends_its_token_then() {
    let q = retry_paced();
    let a = q.start("a");
    q.put_with("a b", limited());
    q.next_in(ms(105), "b").done();
    a.done();
    assert_eq!(q.drain(), "a");
}

#[test]
fn a_key_added_faster_than_the_rate_runs_at_the_rate_for_good() {
    let q = Rig::with(|q| q.retry_rate(Rate::new(5, secs(1))));
    let mut runs = Vec::new();
    for now in (0..20_000).step_by(5) {
        if now % 100 == 0 {
            q.put_with("a", limited());
        }
        if q.drain() == "a" {
            runs.push(now);
        }
        q.pass(ms(5));
    }
    assert_eq!(runs, Vec::from_iter((5..20_000).step_by(200)));
}

#[test]
fn rounding_does_not_add_up() {
    let thirds = [333_333_334, 333_333_333, 333_333_333].map(Duration::from_nanos);
    let q = Rig::with(|q| q.retry_rate(Rate::new(3, secs(1)).burst(2)));
    q.start("a").retry_after(ZERO);
    q.next("a").retry_after(ZERO);
    q.next("a").retry_after(ZERO);
    for gap in thirds.repeat(4) {
        q.next_in(gap, "a").retry_after(ZERO);
    }
}

#[test]
fn extreme_rates_work() {
    let slowest = Rate::new(1, Duration::MAX);
    let q = Rig::with(|q| q.run_rate(slowest).retry_rate(slowest.burst(u32::MAX)));
    q.start("a").retry();
    q.next_in(Duration::MAX, "a").done();

    let fastest = Rate::new(u32::MAX, NANO).burst(u32::MAX);
    let q = Rig::with(|q| q.run_rate(fastest).retry_rate(fastest));
    q.put_with("a b c", limited());
    q.pass(Duration::MAX);
    assert_eq!(q.drain(), "a b c");
}

#[test]
fn run_rate_paces_every_hand_out() {
    let q = Rig::with(|q| q.run_rate(ten_a_second().burst(2)));
    q.put("a b c");
    assert_eq!(q.drain(), "a b");
    assert_eq!(q.held(), "c ready");
    q.next_in(ms(100), "c").retry();
    q.next_in(ms(100), "c").done();
}

#[test]
fn a_run_token_is_spent_at_hand_out() {
    let q = Rig::with(|q| q.run_rate(ten_a_second()));
    assert_eq!(q.refusal(), TakeError::Empty);
    q.put("a b c");
    q.next("a").done();
    q.pass(HOUR);
    assert_eq!(q.drain(), "b");
    q.next_in(ms(100), "c").done();
}

#[test]
fn a_paced_hand_out_goes_to_the_best_key_of_that_moment() {
    let q = Rig::with(|q| q.run_rate(ten_a_second()));
    q.put("a b");
    assert_eq!(q.drain(), "a");
    q.put_with("urgent", priority(1));
    q.next_in(ms(100), "urgent").done();
}

#[test]
fn run_rate_paces_a_drain_too() {
    let q = Rig::with(|q| q.run_rate(ten_a_second()));
    q.put("a b");
    q.close();
    assert_eq!(q.drain(), "a");
    q.next_in(ms(100), "b").done();
    assert_eq!(q.refusal(), TakeError::Closed);
}

#[test]
fn the_two_rates_keep_separate_buckets() {
    let q = Rig::with(|q| q.retry_rate(ten_a_second()).run_rate(Rate::new(1, ms(30))));
    q.start("a").retry();
    q.next_in(ms(30), "a").retry();
    q.next_in(ms(75), "a").done();
}

#[test]
fn a_run_token_that_came_while_no_key_was_ready_delays_no_retry_token() {
    let q = Rig::with(|q| {
        q.backoff(Backoff::constant(ZERO))
            .run_rate(Rate::new(1, secs(1)))
            .retry_rate(ten_a_second().burst(10))
    });
    q.start("spender").done();
    q.pass(secs(1));
    q.add_all_with(["a", "b"], limited()).unwrap();
    assert_eq!(q.held(), "a ready, b ready");
}
