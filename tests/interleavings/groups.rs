//! Limits, rates and pauses, of a group and of the queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use crate::models::{SECOND, drain, finish, full, join, run_one, spawn};
use crate::queue::{Groups, Queue, WaitError};
use crate::state::GroupLimits;
use crate::sync::{advance, now, thread};
use crate::time::Rate;

/// A queue with these keys ready. A key's tens are its group.
pub fn grouped(limits: GroupLimits, keys: &[u32]) -> (Queue<u32>, Groups<u32, u32>) {
    let builder = Queue::builder().group_limits(limits);
    let (queue, groups) = builder.build_grouped(|key| key / 10).unwrap();
    assert_eq!(queue.add_all(keys.iter().copied()), Ok(keys.len()));
    (queue, groups)
}

pub fn one_at_a_time() -> GroupLimits {
    GroupLimits::new().max_running(1)
}

/// Two takers must each get one of the two keys, after `release` has begun and not before.
fn two_takers_wait_for(queue: &Queue<u32>, release: impl FnOnce()) {
    let is_released = Arc::new(AtomicBool::new(false));
    // They keep their tasks, so no verdict can make up for a lost wake-up.
    let takers = [(); 2].map(|()| {
        let is_released = Arc::clone(&is_released);
        spawn(queue, move |queue| queue.take().filter(|_| is_released.load(SeqCst)).unwrap())
    });
    thread::yield_now();
    is_released.store(true, SeqCst);
    release();
    let [one, other] = join(takers).map(finish);
    assert_ne!(one, other);
}

pub fn each_place_that_a_group_frees_wakes_a_taker() {
    let (queue, _) = grouped(one_at_a_time(), &[0, 1, 10, 11]);
    let [first, second] = [(); 2].map(|()| queue.take().unwrap());
    two_takers_wait_for(&queue, || {
        let other = thread::spawn(|| first.done());
        second.retry();
        join([other]);
    });
}

pub fn a_raised_limit_wakes_a_taker_for_each_key() {
    let (queue, groups) = grouped(one_at_a_time(), &[0, 1, 2]);
    let task = queue.take().unwrap();
    let raise = || groups.set_limits(&0, GroupLimits::new().max_running(3)).unwrap();
    two_takers_wait_for(&queue, raise);
    task.done();
}

pub fn a_drain_waits_for_a_groups_limit() {
    let (queue, _) = grouped(one_at_a_time(), &[0, 1]);
    let task = queue.take().unwrap();
    let takers = [(); 2].map(|()| spawn(&queue, drain));
    queue.close();
    assert_eq!(queue.stats().started, 1);
    task.done();
    assert_eq!(join(takers).iter().sum::<usize>(), 1);
}

pub fn a_groups_token_wakes_a_taker_while_draining() {
    let (queue, _) = grouped(GroupLimits::new().rate(Rate::new(1, SECOND)), &[0]);
    assert_eq!(run_one(&queue), 0);
    let taker = spawn(&queue, |queue| (run_one(queue), now(), drain(queue)));
    // The group has no key now, so its timer must change from a sweep to a wait for the token.
    queue.add(1).unwrap();
    queue.close();
    advance(SECOND);
    assert_eq!(join([taker]), [(1, SECOND, 0)]);
}

pub fn a_faster_rate_brings_the_next_token_forward() {
    let (queue, groups) = grouped(GroupLimits::new().rate(Rate::new(1, 100 * SECOND)), &[0, 1]);
    run_one(&queue);
    let taker = spawn(&queue, |queue| (run_one(queue), now()));
    groups.set_limits(&0, GroupLimits::new().rate(Rate::new(1, SECOND))).unwrap();
    advance(SECOND);
    assert_eq!(join([taker]), [(1, SECOND)]);
}

pub fn the_end_of_a_groups_pause_wakes_its_takers() {
    let (queue, _) = grouped(GroupLimits::new(), &[0, 1]);
    queue.take().unwrap().postpone_group(SECOND);
    two_takers_wait_for(&queue, || advance(SECOND));
}

pub fn a_key_that_is_added_as_its_groups_pause_ends_needs_no_sweep() {
    let (queue, groups) = grouped(GroupLimits::new(), &[]);
    // This ends between two sweeps.
    let pause = SECOND / 10;
    groups.pause_for(&0, pause);
    let taker = spawn(&queue, |queue| (run_one(queue), now()));
    let adder = spawn(&queue, |queue| queue.add(1).is_ok());
    advance(pause);
    assert_eq!((join([adder]), join([taker])), ([true], [(1, pause)]));
}

pub fn resuming_a_group_wakes_its_takers() {
    let (queue, groups) = grouped(GroupLimits::new(), &[0, 1]);
    groups.pause(&0);
    two_takers_wait_for(&queue, || groups.resume(&0));
}

pub fn a_resumed_group_gets_the_tokens_of_the_retry_rate() {
    let builder = Queue::builder().retry_rate(Rate::new(1, SECOND));
    let (queue, groups) = builder.build_grouped(|_| 0).unwrap();
    queue.add_all([0, 1]).unwrap();
    let tasks = [(); 2].map(|()| queue.take().unwrap());
    groups.pause(&0);
    tasks.into_iter().for_each(|task| task.retry_after(Duration::ZERO));
    two_takers_wait_for(&queue, || {
        groups.resume(&0);
        advance(SECOND);
    });
}

pub fn resuming_the_queue_wakes_its_takers() {
    let queue = full(2);
    queue.pause();
    two_takers_wait_for(&queue, || queue.resume());
}

pub fn the_end_of_the_queues_pause_wakes_its_takers() {
    let queue = full(2);
    queue.take().unwrap().postpone_group(SECOND);
    two_takers_wait_for(&queue, || advance(SECOND));
}

pub fn a_paused_queue_settles_when_its_runs_have_ended() {
    let queue = full(2);
    let task = queue.take().unwrap();
    let waiter = spawn(&queue, |queue| (queue.wait_settled(), queue.stats().running));
    let pauser = spawn(&queue, Queue::pause);
    task.done();
    join([pauser]);
    assert_eq!(join([waiter]), [(Ok(()), 0)]);
}

pub fn pausing_the_last_group_with_keys_settles_the_queue() {
    let (queue, groups) = grouped(GroupLimits::new(), &[0, 10]);
    let waiter = spawn(&queue, |queue| (queue.wait_settled(), queue.stats().succeeded));
    groups.pause(&0);
    assert_eq!(run_one(&queue), 10);
    assert_eq!(join([waiter]), [(Ok(()), 1)]);
}

pub fn a_close_does_not_wait_for_paused_keys() {
    let (queue, groups) = grouped(GroupLimits::new(), &[0, 10]);
    groups.pause_for(&0, SECOND);
    let takers = [(); 2].map(|()| spawn(&queue, drain));
    let waiter = spawn(&queue, Queue::wait_idle);
    queue.close();
    groups.resume(&0);
    advance(SECOND);
    assert_eq!(join(takers).iter().sum::<usize>(), 1);
    assert_eq!(join([waiter]), [Err(WaitError::Closed)]);
    assert_eq!(groups.stats(&0).ready, 1);
}

pub fn a_pause_during_a_drain_releases_the_takers() {
    let (queue, groups) = grouped(one_at_a_time(), &[0, 1]);
    let task = queue.take().unwrap();
    let takers = [(); 2].map(|()| spawn(&queue, drain));
    let closer = spawn(&queue, Queue::close);
    groups.pause(&0);
    join([closer]);
    assert_eq!(join(takers), [0, 0]);
    task.done();
}
