//! `retry_group`: a circuit breaker for a group, or for a queue without groups.

use requeue::{Backoff, Groups, TakeError};

use crate::grouped::{grouped_with, limits};
use crate::rig::*;

fn hosts() -> (Rig, Groups<char, Key>) {
    grouped_with(|q| q.backoff(Backoff::exponential(secs(1), HOUR)))
}

#[test]
fn each_failed_probe_doubles_the_pause_and_other_groups_go_on() {
    let (q, hosts) = hosts();
    q.put("a1 a2 a3 a4 b1");
    q.next("a1").retry_group();
    assert_eq!(q.drain(), "b1");
    q.next_in(secs(1), "a2").retry_group();
    q.next_in(secs(2), "a3").retry_group();
    assert_eq!((hosts.stats(&'a').failures, hosts.stats(&'a').paused), (3, true));
    let probe = q.next_in(secs(4), "a4");
    assert_eq!(q.refusal(), TakeError::Empty);
    probe.done();
    assert_eq!(hosts.stats(&'a').failures, 0);
    let together = ["a1", "a2", "a3"].map(|key| q.next(key));
    assert!(together.iter().all(|task| task.retries() == 1));
}

#[test]
fn runs_that_began_before_the_pause_change_nothing() {
    let (q, hosts) = hosts();
    q.put("a1 a2 a3 a4");
    let [first, second, third] = ["a1", "a2", "a3"].map(|key| q.next(key));
    first.retry_group();
    second.retry_group();
    third.done();
    assert_eq!(hosts.stats(&'a').failures, 1);
    q.next_in(secs(1), "a4").done();
}

#[test]
fn the_probe_is_the_oldest_key_whatever_its_priority() {
    for q in [hosts().0, Rig::with(|q| q.backoff(Backoff::constant(secs(1))))] {
        q.put("a-old");
        q.put_with("a-bad a-urgent", priority(5));
        q.next("a-bad").retry_group();
        q.next_in(secs(1), "a-old").done();
        assert_eq!(q.drain(), "a-urgent a-bad");
    }
}

#[test]
fn any_answer_of_the_host_ends_the_streak() {
    let answers: [crate::Verdict; 2] =
        [|task| task.postpone(HOUR), |task| task.postpone_group(HOUR)];
    for answer in crate::VERDICTS.into_iter().chain(answers) {
        let (q, hosts) = hosts();
        q.put("a1 a2");
        q.next("a1").retry_group();
        answer(q.next_in(secs(1), "a2"));
        assert_eq!(hosts.stats(&'a').failures, 0);
    }
}

#[test]
fn an_excused_failure_or_a_panic_leaves_the_streak_as_it_is() {
    let (q, hosts) = hosts();
    q.put("a1 a2");
    q.next("a1").retry_group();
    let probe = q.next_in(secs(1), "a2");
    q.put_with("a2", plain().interrupt());
    probe.retry_group();
    let probe = q.next("a1");
    assert!(std::panic::catch_unwind(move || drop_in_panic(probe)).is_err());
    assert_eq!((hosts.stats(&'a').failures, hosts.stats(&'a').paused), (1, false));
}

fn drop_in_panic(_task: requeue::Task<Key>) {
    panic!("the handler panics");
}

#[test]
fn resume_ends_the_streak_and_so_does_having_neither_keys_nor_a_pause() {
    let (q, hosts) = hosts();
    q.put("a1 a2 a3");
    q.next("a1").retry_group();
    hosts.resume(&'a');
    let (second, third) = (q.next("a2"), q.next("a3"));
    second.retry_group();
    third.done();
    assert!(q.remove(&"a1") && q.remove(&"a2"));
    assert_eq!(hosts.stats(&'a').failures, 1);
    q.pass(secs(1));
    q.put("a1");
    assert_eq!(hosts.stats(&'a').failures, 0);
}

#[test]
fn a_drain_gives_the_group_one_more_try() {
    for (recovers, left) in [(true, 1), (false, 3)] {
        let (q, _) = hosts();
        q.put("a1 a2 a3");
        q.next("a1").retry_group();
        q.close();
        let probe = q.next("a2");
        if recovers {
            probe.done()
        } else {
            probe.retry_group()
        }
        q.pass(HOUR);
        q.drain();
        assert_eq!((q.refusal(), q.len()), (TakeError::Closed, left));
    }
}

#[test]
fn a_close_does_not_end_a_pause_that_was_asked_for_too() {
    let (q, hosts) = hosts();
    q.put("a1 a2");
    q.next("a1").retry_group();
    hosts.pause_for(&'a', ms(1));
    q.close();
    assert_eq!(q.refusal(), TakeError::Closed);
}

#[test]
fn wait_settled_does_not_wait_for_the_pause() {
    let q = Rig::new();
    q.put("a b");
    q.next("a").retry_group();
    assert!(q.is_paused() && q.wait_settled_timeout(ZERO).is_ok());
}

#[test]
fn a_streak_ends_with_the_last_key_in_a_group_that_stays_known_and_without_groups() {
    let (grouped, hosts) = hosts();
    hosts.set_limits(&'a', limits().max_running(2)).unwrap();
    for q in [grouped, Rig::new()] {
        q.start("a1").retry_group();
        q.pass(HOUR);
        assert!(q.remove(&"a1"));
        q.put("a2 a3");
        let _together = ["a2", "a3"].map(|key| q.next(key));
    }
}
