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
    // Only the failure that began the streak has used up a retry.
    let together = ["a1", "a2", "a3"].map(|key| q.next(key));
    assert_eq!(together.each_ref().map(|task| task.retries()), [1, 0, 0]);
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
fn with_no_pool_a_close_gives_the_group_one_more_try() {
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

/// A queue with groups and one without, whose pauses all last a second.
fn with_and_without_groups() -> [Rig; 2] {
    let backoff = || Backoff::constant(secs(1));
    [grouped_with(|q| q.backoff(backoff())).0, Rig::with(|q| q.backoff(backoff()))]
}

#[test]
fn a_run_from_before_the_pause_does_not_hold_up_the_probe_or_end_its_turn() {
    for q in with_and_without_groups() {
        q.put("a1 a2 a3 a4");
        let slow = q.next("a1");
        q.next("a2").retry_group();
        let _probe = q.next_in(secs(1), "a3");
        slow.done();
        assert_eq!(q.refusal(), TakeError::Empty);
    }
}

#[test]
fn a_probe_that_hangs_holds_the_others_back_for_30_s_and_then_another_begins() {
    for q in with_and_without_groups() {
        q.put("a1 a2 a3 a4 a5");
        q.next("a1").retry_group();
        let _hangs = q.next_in(secs(1), "a2");
        let _hangs_too = q.next_in(secs(30), "a3");
        q.next_in(secs(30), "a4").done();
        let _together = ["a5", "a1"].map(|key| q.next(key));
    }
}

#[test]
fn a_late_answer_to_a_probe_still_ends_the_streak() {
    for q in with_and_without_groups() {
        q.put("a1 a2 a3 a4");
        q.next("a1").retry_group();
        let late = q.next_in(secs(1), "a2");
        let _hangs = q.next_in(secs(30), "a3");
        late.done();
        let _together = ["a4", "a1"].map(|key| q.next(key));
    }
}

#[test]
fn adds_do_not_hasten_a_probe() {
    let (q, _) = hosts();
    let mut a = q.start("a1");
    for pause in [1, 2, 4, 8] {
        q.put("a1");
        a.retry_group();
        q.put("a1");
        a = q.next_in(secs(pause), "a1");
    }
    assert_eq!(a.retries(), 1);
}

#[test]
fn a_streak_ends_an_hour_after_the_last_pause_run_or_ready_key() {
    for (silence, at_once) in [(HOUR - NANO, 1), (HOUR, 2)] {
        for q in with_and_without_groups() {
            q.add_after("a-later", 720 * HOUR).unwrap();
            q.start("a1").retry_group();
            assert!(q.remove(&"a1"));
            q.pass(secs(1) + silence);
            q.put("a2 a3");
            let running = Vec::from_iter(std::iter::from_fn(|| q.try_take().ok()));
            assert_eq!(running.len(), at_once);
        }
    }
}

#[test]
fn a_streak_outlasts_the_hour_while_a_key_is_ready_or_running() {
    let (q, hosts) = hosts();
    q.start("a1").retry_group();
    q.pass(2 * HOUR);
    let probe = q.next("a1");
    q.pass(2 * HOUR);
    assert_eq!(hosts.stats(&'a').failures, 1);
    probe.retry_group();
    assert_eq!(hosts.stats(&'a').failures, 2);
}

#[test]
fn a_failure_long_after_a_streak_begins_a_new_one() {
    let (q, hosts) = hosts();
    q.add_after("a-later", 720 * HOUR).unwrap();
    q.start("a1").retry_group();
    q.next_in(secs(1), "a1").retry_group();
    assert!(q.remove(&"a1"));
    q.next_in(720 * HOUR - secs(1), "a-later").retry_group();
    assert_eq!(hosts.stats(&'a').failures, 1);
    assert_eq!(q.next_in(secs(1), "a-later").retries(), 1);
}

#[test]
fn a_close_ends_the_pause_and_does_not_make_the_silence_after_it_longer() {
    let (q, hosts) = grouped_with(|q| q.backoff(Backoff::constant(2 * HOUR)));
    q.start("a1").retry_group();
    q.pass(HOUR);
    q.close();
    assert_eq!((hosts.stats(&'a').failures, hosts.stats(&'a').paused), (1, false));
}
