//! Groups taking turns for the tokens of `retry_rate`.

use requeue::{Backoff, Groups, ManualClock, Queue, Rate};

use crate::grouped::*;
use crate::rig::*;

/// A queue that has one retry token a second, and has just spent it.
fn out_of_tokens() -> (Rig, Groups<char, Key>) {
    let (q, groups) =
        grouped_with(|q| q.retry_rate(Rate::new(1, secs(1))).backoff(Backoff::constant(ZERO)));
    q.put_with("z", limited());
    q.next("z").done();
    (q, groups)
}

#[test]
fn one_tenants_retry_does_not_wait_for_ten_thousand_of_another() {
    let clock = ManualClock::new();
    let queue = Queue::builder().manual_clock(&clock).retry_rate(Rate::new(10, secs(1)));
    let queue = queue.fair_by(|&(tenant, _): &(&str, u32)| tenant).build().unwrap();
    queue.add_all((0..10_000).map(|n| ("failing", n))).unwrap();
    (0..10_000).for_each(|_| queue.try_take().unwrap().retry());
    queue.add(("healthy", 0)).unwrap();
    queue.try_take().unwrap().retry();

    let next_retry = |_| {
        clock.advance(ms(100));
        let task = queue.try_take().unwrap();
        let tenant = task.key().0;
        task.retry();
        tenant
    };
    assert!([(); 3].map(next_retry).contains(&"healthy"));
}

#[test]
fn within_a_group_the_earliest_deadline_wins_and_priority_has_no_say() {
    let (q, _) = out_of_tokens();
    q.put_with("a2", limited().after(ms(2)).priority(9));
    q.put_with("a1", limited().after(ms(1)));
    q.put_with("b1 b2", limited().after(ms(3)).priority(5));
    for key in ["a1", "b1", "a2", "b2"] {
        q.next_in(secs(1), key).done();
    }
}

#[test]
fn a_group_whose_backoff_is_not_over_holds_up_nobody() {
    let (q, _) = out_of_tokens();
    q.put_with("a1", limited().after(HOUR));
    q.put_with("b1 b2", limited());
    q.next_in(secs(1), "b1").done();
    q.next_in(secs(1), "b2").done();
}

#[test]
fn a_paused_group_is_skipped_and_saves_up_no_tokens() {
    let (q, groups) = out_of_tokens();
    q.put_with("a1 a2 b1", limited());
    groups.pause(&'a');
    q.next_in(secs(1), "b1").done();
    q.pass(HOUR);
    assert_eq!(q.held(), "a1 in 0ns, a2 in 0ns");
    groups.resume(&'a');
    q.next("a1").done();
    q.next_in(secs(1), "a2").done();
}

#[test]
fn without_a_retry_rate_a_paused_groups_retries_come_due() {
    let (q, groups) = grouped();
    q.start("a1").retry_after(ms(5));
    groups.pause(&'a');
    q.pass(ms(5));
    assert_eq!(q.held(), "a1 ready retries=1");
}

#[test]
fn requests_that_end_together_all_join_the_turns_before_one_gets_a_token() {
    let (q, _) = grouped_with(|q| q.retry_rate(Rate::new(1, secs(1)).burst(2)));
    q.put_with("a1 a2 b1", limited().after(secs(5)));
    q.pass(secs(5));
    assert_eq!(q.drain(), "a1 b1");
    q.next_in(secs(1), "a2").done();
}

#[test]
fn a_group_that_was_paused_without_keys_gets_its_token_as_the_pause_ends() {
    let (q, groups) = out_of_tokens();
    groups.pause_for(&'a', ms(1100));
    q.put_with("a1", limited());
    q.next_in(ms(1100), "a1").done();
}
