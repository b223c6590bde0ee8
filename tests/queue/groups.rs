//! A group's limit, rate and weight, and its stats.

use std::time::Duration;

use requeue::{GroupStats, Queue, Rate, TakeError};

use crate::grouped::*;
use crate::rig::*;

#[test]
fn a_group_at_its_limit_stays_ready_while_others_pass_whatever_their_priority() {
    let (q, _) = grouped_within(limits().max_running(1));
    q.put_with("a1 a2 a3", priority(9));
    q.put("b1");
    let a1 = q.next("a1");
    assert_eq!(q.drain(), "b1");
    assert_eq!(q.held(), "a1 running priority=9, a2 ready priority=9, a3 ready priority=9");
    a1.retry();
    assert_eq!(q.drain(), "a2 a3");
}

#[test]
fn stuck_keys_of_one_tenant_take_only_its_share_of_five_takers() {
    let queue = Queue::builder().fair_by(|&(tenant, _): &(&str, u32)| tenant);
    let queue = queue.group_limits(limits().max_running(2)).build().unwrap();
    for tenant in ["stuck", "quick"] {
        queue.add_all((0..20).map(|n| (tenant, n))).unwrap();
    }
    let mut stuck = Vec::new();
    while let Some(task) = (stuck.len() < 5).then(|| queue.try_take().ok()).flatten() {
        if task.key().0 == "stuck" { stuck.push(task) } else { task.done() }
    }
    assert_eq!((stuck.len(), queue.stats().succeeded), (2, 20));
}

#[test]
fn a_crawl_within_limits_takes_one_run_for_each_page() {
    let queue = Queue::builder().fair_by(|page: &u32| page % 3);
    let queue = queue.group_limits(limits().max_running(2)).build().unwrap();
    queue.add_all(0..817).unwrap();
    let mut running = Vec::new();
    while queue.stats().succeeded < 817 {
        running.extend(std::iter::from_fn(|| queue.try_take().ok()));
        for host in 0..3 {
            assert!(running.iter().filter(|task| task.key() % 3 == host).count() <= 2);
        }
        running.remove(0).done();
    }
    assert_eq!(queue.stats().started, 817);
}

#[test]
fn the_oldest_key_that_is_served_is_one_that_can_start() {
    let (q, _) = grouped_with(|q| q.serve_oldest_every(2).group_limits(limits().max_running(1)));
    q.put("a1 a2");
    q.put_with("b1", priority(-1));
    q.put("c1");
    let _a1 = q.next("a1");
    assert_eq!(q.drain(), "b1 c1");
}

#[test]
fn each_group_has_its_own_rate_which_paces_retries_too() {
    let (q, _) = grouped_within(limits().rate(Rate::new(1, secs(1)).burst(2)));
    q.put("a1 a2 a3 b1");
    assert_eq!(q.drain(), "a1 b1 a2");
    q.next_in(secs(1), "a3").retry_after(ZERO);
    q.next_in(secs(1), "a3").done();
}

#[test]
fn spent_tokens_outlast_the_groups_keys() {
    let (q, groups) = grouped_within(limits().rate(Rate::new(1, secs(10))));
    q.start("a1").done();
    q.pass(secs(4));
    assert_eq!(groups.snapshot(), []);
    q.put("a2");
    q.next_in(secs(6), "a2").done();
}

#[test]
fn only_a_hand_out_spends_a_token_of_either_rate() {
    let per_group = limits().rate(Rate::new(1, secs(10)));
    let (q, _) = grouped_with(|q| q.run_rate(Rate::new(1, secs(1))).group_limits(per_group));
    q.put("a1 a2 b1");
    q.next("a1").done();
    q.next_in(secs(1), "b1").done();
    q.pass(secs(1));
    assert_eq!(q.refusal(), TakeError::Empty);
    q.start("c1").done();
    q.next_in(secs(8), "a2").done();
}

#[test]
fn a_group_gets_as_many_keys_in_its_turn_as_its_weight() {
    let (q, groups) = grouped();
    groups.set_limits(&'a', limits().weight(3)).unwrap();
    q.put("a1 a2 a3 a4 a5 b1 b2 b3");
    assert_eq!(q.drain(), "a1 a2 a3 b1 a4 a5 b2 b3");
}

#[test]
fn a_group_that_was_held_back_joins_the_back_of_the_turns() {
    let (q, groups) = grouped();
    groups.set_limits(&'a', limits().weight(3).max_running(1)).unwrap();
    q.put("a1 a2 a3 b1 c1 c2");
    assert_eq!(q.drain(), "a1 b1 c1 a2 c2 a3");
}

#[test]
fn new_limits_apply_at_once_and_what_they_leave_unset_comes_from_the_queue() {
    let (q, groups) = grouped_within(limits().max_running(1));
    q.put("a1 a2 a3");
    let a1 = q.next("a1");
    groups.set_limits(&'a', limits().max_running(2)).unwrap();
    let a2 = q.next("a2");
    groups.set_limits(&'a', limits().weight(5)).unwrap();
    a1.done();
    assert_eq!(q.refusal(), TakeError::Empty);
    a2.done();
    assert_eq!(q.drain(), "a3");
}

#[test]
fn tokens_carry_over_up_to_the_new_burst_and_refill_at_the_new_rate() {
    for (burst, at_once, next) in [(9, "a2 a3", "a4"), (1, "a2", "a3")] {
        let (q, groups) = grouped_within(limits().rate(Rate::new(1, HOUR).burst(3)));
        q.put("a1 a2 a3 a4");
        q.next("a1").done();
        groups.set_limits(&'a', limits().rate(Rate::new(1, secs(1)).burst(burst))).unwrap();
        assert_eq!(q.drain(), at_once);
        q.next_in(secs(1), next).done();
    }
}

#[test]
fn the_slowest_rate_can_be_set_and_replaced() {
    let slowest = limits().rate(Rate::new(1, Duration::MAX));
    let (q, groups) = grouped_within(slowest);
    q.put("a1 a2");
    assert_eq!(q.drain(), "a1");
    q.pass(HOUR);
    groups.set_limits(&'a', slowest).unwrap();
    assert_eq!(q.refusal(), TakeError::Empty);
    groups.set_limits(&'a', limits().rate(Rate::new(1, secs(1)))).unwrap();
    q.next_in(secs(1), "a2").done();
}

#[test]
fn a_drain_keeps_to_limits_and_rates() {
    let (q, _) = grouped_within(limits().max_running(1).rate(Rate::new(1, secs(1)).burst(2)));
    q.put("a1 a2 a3");
    q.close();
    let a1 = q.next("a1");
    assert_eq!(q.refusal(), TakeError::Empty);
    a1.done();
    q.next("a2").done();
    q.next_in(secs(1), "a3").done();
    assert_eq!(q.refusal(), TakeError::Closed);
}

#[test]
fn stats_count_a_groups_keys_and_a_snapshot_lists_those_with_keys_or_a_pause() {
    let (q, groups) = grouped();
    let _a1 = q.start("a1");
    q.put("a2 a3");
    q.put_with("a4 a5 a6", after(5));
    groups.pause(&'b');
    groups.set_limits(&'c', limits().weight(2)).unwrap();

    let (a, b) = (groups.stats(&'a'), groups.stats(&'b'));
    assert_eq!((a.running, a.ready, a.delayed, a.paused), (1, 2, 3, false));
    assert_eq!((b.running, b.ready, b.delayed, b.paused), (0, 0, 0, true));
    assert_eq!(groups.stats(&'z'), GroupStats::default());
    let mut listed = groups.snapshot();
    listed.sort_by_key(|&(group, _)| group);
    assert_eq!(listed, [('a', a), ('b', b)]);
}

#[test]
fn a_group_is_named_by_its_borrowed_form() {
    let (queue, groups) = Queue::builder().build_grouped(|key: &Key| key[..1].to_owned()).unwrap();
    groups.pause("a");
    queue.add_all(["a1", "b1"]).unwrap();
    assert_eq!(*queue.try_take().unwrap().key(), "b1");
    assert_eq!(groups.stats("a").ready, 1);
}

#[test]
fn a_new_weight_ends_the_turn_only_if_the_group_has_had_that_many_keys() {
    for (weight, rest) in [(1, "b1 a3 a4"), (2, "b1 a3 a4"), (3, "a3 b1 a4")] {
        let (q, groups) = grouped();
        groups.set_limits(&'a', limits().weight(4)).unwrap();
        q.put("a1 a2 a3 a4 b1");
        q.next("a1").done();
        q.next("a2").done();
        groups.set_limits(&'a', limits().weight(weight)).unwrap();
        assert_eq!(q.drain(), rest);
    }
}
