//! What a pool's drain waits for, and when it ends.

use std::sync::Arc;
use std::time::Duration;

use crate::batches::{track, worker};
use crate::failure::TicketError;
use crate::failure::Verdict::{self, Postpone, PostponeGroup, RetryAfter, RetryGroup};
use crate::groups::grouped;
use crate::models::{NANO, SECOND, full, join, pool, spawn};
use crate::queue::{AddOptions, Dispatcher, Queue, WaitError};
use crate::quiet::woken_by;
use crate::state::{GroupLimits, OutcomeKind};
use crate::sync::thread::{self, JoinHandle};
use crate::sync::{advance, until_asleep};
use crate::time::{Backoff, Time, Timeout};
use crate::worker::Worker;

/// A queue with key 0 ready, and a backoff of one second.
fn one_key(has_groups: bool) -> Queue<u32> {
    let builder = Queue::builder().backoff(Backoff::constant(SECOND));
    let queue = if has_groups { builder.fair_by(|_| ()) } else { builder }.build().unwrap();
    queue.add(0).unwrap();
    queue
}

/// Starts a worker whose run fails. It returns how many runs it had after that.
fn failing(pool: &Arc<Dispatcher<u32>>, verdict: Verdict) -> JoinHandle<Vec<usize>> {
    let mut worker = Worker::busy(pool);
    thread::spawn(move || {
        worker.fail(verdict);
        worker.serve(|| true)
    })
}

/// Lets the run that was under way at the close end. Its key then runs again, and that run hangs.
fn hang_in_a_second_run(worker: &mut Worker) {
    worker.fail(RetryAfter(Duration::ZERO));
    assert!(worker.take());
}

/// The idle worker must leave after exactly this `time`. Only it and the delay thread may be asleep.
fn drain_ends_in(time: Duration, idle: JoinHandle<Vec<usize>>) {
    assert_eq!(woken_by(2, || advance(time - NANO)), 0);
    advance(NANO);
    assert_eq!(join([idle]), [[0; 0]]);
}

fn drain_waits_a_second_for(verdict: Verdict, has_groups: bool) {
    let queue = one_key(has_groups);
    let pool = pool(&queue);
    let workers = [failing(&pool, verdict), worker(&pool, 1)];
    queue.close();
    until_asleep(3);
    advance(SECOND);
    // No more time passes, so it is the end of that run which ends the drain.
    assert_eq!((join(workers).concat(), queue.len()), (vec![1], 0));
}

pub fn a_drain_waits_for_a_retry_or_a_postponement_and_then_ends() {
    drain_waits_a_second_for(RetryAfter(SECOND), false);
    drain_waits_a_second_for(Postpone(SECOND), false);
}

pub fn a_drain_waits_for_a_pause_that_a_run_began_and_then_ends() {
    for has_groups in [false, true] {
        drain_waits_a_second_for(PostponeGroup(SECOND), has_groups);
        drain_waits_a_second_for(RetryGroup, has_groups);
    }
}

pub fn a_drain_waits_for_a_groups_timed_pause_and_for_no_longer_one() {
    let (queue, groups) = grouped(GroupLimits::new(), &[0, 10]);
    groups.pause_for(&0, SECOND);
    groups.pause_for(&1, 3 * SECOND);
    let pool = pool(&queue);
    let workers = [0, 1].map(|number| worker(&pool, number));
    let watcher = spawn(&queue, Queue::wait_idle);
    queue.close();
    advance(SECOND);
    assert_eq!(join([watcher]), [Err(WaitError::Closed)]);
    assert_eq!((join(workers).concat(), queue.contains(&10)), (vec![1], true));
}

pub fn a_drain_waits_for_no_timer_and_for_no_retry_after_its_two_seconds() {
    let queue = full(1);
    queue.add_with(1, AddOptions::new().after(SECOND).ignore_capacity()).unwrap();
    let (pool, ticket) = (pool(&queue), queue.track(&0).unwrap());
    let workers = [failing(&pool, RetryAfter(2 * SECOND + NANO)), worker(&pool, 1)];
    queue.close();
    assert!(matches!(ticket.wait(), Err(TicketError::Closed)));
    assert_eq!((join(workers).concat(), queue.stats().delayed), (vec![], 2));
}

pub fn removing_the_key_that_a_drain_waits_for_ends_the_drain() {
    let queue = full(1);
    let pool = pool(&queue);
    let workers = [failing(&pool, RetryAfter(SECOND)), worker(&pool, 1)];
    let closer = spawn(&queue, Queue::close);
    assert!(queue.remove(&0));
    join([closer]);
    assert_eq!(join(workers).concat(), [0; 0]);
}

pub fn a_drains_two_seconds_begin_when_the_runs_from_before_the_close_have_ended() {
    let queue = full(1);
    let pool = pool(&queue);
    let mut busy = Worker::busy(&pool);
    queue.close();
    assert_eq!(woken_by(1, || advance(100 * SECOND)), 0);
    hang_in_a_second_run(&mut busy);
    drain_ends_in(2 * SECOND, worker(&pool, 1));
    busy.leave();
}

pub fn the_end_of_a_drain_answers_tickets_though_every_worker_is_busy() {
    let queue = Queue::new();
    let [late, _] = [0, 1].map(|key| track(&queue, key));
    let pool = pool(&queue);
    let mut busy = Worker::busy(&pool);
    queue.close();
    busy.fail(RetryAfter(3 * SECOND));
    assert!(busy.take());
    hang_in_a_second_run(&mut busy);
    let clock = thread::spawn(|| advance(2 * SECOND));
    assert!(matches!(late.wait(), Err(TicketError::Closed)));
    join([clock]);
    busy.leave();
}

pub fn a_deadline_takes_the_place_of_the_two_seconds() {
    let queue = full(1);
    let pool = pool(&queue);
    let mut first = Worker::busy(&pool);
    let busy = thread::spawn(move || {
        assert!(first.fail(RetryAfter(5 * SECOND)) == OutcomeKind::Retrying && first.take());
        first
    });
    queue.drain_until(Time::now() + 9 * SECOND, Timeout::Never);
    until_asleep(2);
    advance(5 * SECOND);
    let [busy] = join([busy]);
    drain_ends_in(4 * SECOND, worker(&pool, 1));
    busy.leave();
}

pub fn an_earlier_deadline_brings_the_end_of_a_drain_forward_and_a_later_one_does_not_move_it() {
    let queue = full(1);
    let pool = pool(&queue);
    let (busy, idle) = (Worker::busy(&pool), worker(&pool, 1));
    let closers = [9, 1, 5].map(|seconds| {
        spawn(&queue, move |queue| {
            queue.drain_until(Time::now() + seconds * SECOND, Timeout::Never)
        })
    });
    join(closers);
    drain_ends_in(SECOND, idle);
    busy.leave();
}

pub fn what_came_due_during_a_drain_runs_however_late_the_delay_thread_is() {
    for verdict in [RetryAfter(SECOND), PostponeGroup(SECOND)] {
        let queue = full(1);
        let worker = failing(&pool(&queue), verdict);
        queue.close();
        until_asleep(2);
        advance(3 * SECOND);
        // This may be the first unlock since the end of the drain.
        assert!(queue.is_closed());
        assert_eq!(join([worker]), [[1]]);
    }
}

pub fn the_end_of_a_drain_makes_a_cooling_key_ready() {
    let queue = Queue::builder().cooldown(9 * SECOND).build().unwrap();
    queue.add(0).unwrap();
    let pool = pool(&queue);
    queue.close();
    let (busy, idle) = (Worker::busy(&pool), worker(&pool, 1));
    pool.as_worker(|| assert!(queue.add(0).is_ok()));
    busy.leave();
    assert_eq!(join([idle]), [[1]]);
}

pub fn a_worker_rests_through_a_drain_only_if_there_is_time_for_another_init() {
    let queue = full(1);
    let pool = pool(&queue);
    queue.close();
    let [in_time, too_late] = [SECOND, 3 * SECOND].map(|time| {
        let pool = Arc::clone(&pool);
        thread::spawn(move || pool.rest(0, time, || true))
    });
    assert_eq!(join([too_late]), [false]);
    until_asleep(2);
    advance(SECOND);
    assert_eq!(join([in_time]), [true]);
    assert!(pool.rest(0, Duration::ZERO, || true));
    advance(SECOND + NANO);
    assert!(!pool.rest(0, Duration::ZERO, || true));
}

pub fn the_end_of_a_drain_ends_every_workers_rest() {
    let queue = full(1);
    let pool = pool(&queue);
    let busy = Worker::busy(&pool);
    queue.close();
    let resting = [1, 2].map(|number| {
        let pool = Arc::clone(&pool);
        thread::spawn(move || pool.rest(number, 100 * SECOND, || true))
    });
    until_asleep(3);
    busy.leave();
    assert_eq!(join(resting), [true; 2]);
}
