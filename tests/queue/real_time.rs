//! The real clock, and timeouts. Only lower bounds are asserted.

use std::thread;
use std::time::{Duration, Instant};

use requeue::{AddError, Backoff, KeyState, Queue, QueueBuilder, Rate, TakeError, WaitError};

use crate::rig::*;
use crate::watchdog::{Watchdog, until};

const BRIEF: Duration = ms(3);

#[track_caller]
fn not_before<T>(time: Duration, call: impl FnOnce() -> T) -> T {
    let _watchdog = Watchdog::start();
    let start = Instant::now();
    let answer = call();
    assert!(start.elapsed() >= time, "after only {:?}", start.elapsed());
    answer
}

fn real(settings: impl FnOnce(QueueBuilder<Key>) -> QueueBuilder<Key>) -> Queue<Key> {
    settings(Queue::builder()).build().unwrap()
}

#[test]
fn every_kind_of_delay_ends_by_itself_and_never_early() {
    let queue = real(|q| q.backoff(Backoff::constant(BRIEF)).debounce(BRIEF, BRIEF));
    let taken = |options| {
        not_before(BRIEF, || {
            queue.add_with("a", options).unwrap();
            queue.take().unwrap()
        })
    };
    taken(plain().after(BRIEF)).done();
    taken(limited()).done();
    let task = taken(plain());
    not_before(BRIEF * 3, || {
        task.requeue_after(BRIEF);
        queue.take().unwrap().postpone(BRIEF);
        queue.take().unwrap().retry();
        queue.take().unwrap().done();
    });
}

#[test]
fn a_delay_ends_with_no_taker_waiting() {
    let queue = Queue::new();
    not_before(BRIEF, || {
        queue.add_after("a", BRIEF).unwrap();
        until(|| queue.stats().ready == 1);
    });
}

#[test]
fn both_buckets_refill_by_themselves() {
    let rate = Rate::new(1, BRIEF);
    for queue in [real(|q| q.retry_rate(rate)), real(|q| q.run_rate(rate))] {
        queue.add("a").unwrap();
        not_before(BRIEF * 2, || {
            (0..3).for_each(|_| queue.take().unwrap().retry_after(ZERO));
            queue.take().unwrap().done();
        });
    }
}

#[test]
fn a_paced_drain_reaches_its_end() {
    let queue = real(|q| q.run_rate(Rate::new(1, BRIEF)));
    for key in ["a", "b", "c"] {
        queue.add(key).unwrap();
    }
    queue.close();
    not_before(BRIEF * 2, || {
        while let Some(task) = queue.take() {
            task.done();
        }
    });
    assert_eq!(queue.stats().succeeded, 3);
}

#[test]
fn the_longest_delay_does_not_run_now_or_hold_up_others() {
    let queue = Queue::new();
    queue.add_after("never", Duration::MAX).unwrap();
    queue.add_after("soon", BRIEF).unwrap();
    not_before(ZERO, || queue.take().unwrap().done());
    assert_eq!(queue.take_timeout(BRIEF).unwrap_err(), TakeError::Empty);
    let never = &queue.snapshot()[0];
    assert_eq!((never.key, never.state), ("never", KeyState::Delayed));
    assert!(never.due_in > Duration::MAX - HOUR);
}

#[test]
fn a_runs_age_follows_the_real_clock() {
    let queue = Queue::new();
    queue.add("a").unwrap();
    let _a = queue.try_take().unwrap();
    thread::sleep(BRIEF);
    assert!(queue.snapshot()[0].running_for >= BRIEF);
}

#[test]
fn close_lets_a_key_run_whose_delay_is_over() {
    for _ in 0..20 {
        let queue = Queue::new();
        queue.add_after("a", NANO * 100).unwrap();
        while !queue.snapshot()[0].due_in.is_zero() {}
        queue.close();
        queue.try_take().unwrap().done();
    }
}

#[test]
fn timeouts_stay_real_on_a_manual_clock() {
    let q = Rig::with(|q| q.capacity(1));
    let _a = q.start("a");
    let taken = not_before(BRIEF, || q.take_timeout(BRIEF));
    assert_eq!(taken.unwrap_err(), TakeError::Empty);
    for wait in [Queue::wait_idle_timeout, Queue::wait_settled_timeout] {
        let waited = not_before(BRIEF, || wait(&q, BRIEF));
        assert_eq!(waited, Err(WaitError::Timeout));
    }
    let added = not_before(BRIEF, || q.add_with("b", plain().wait_for_room(BRIEF)));
    assert_eq!(added, Err(AddError::Full("b")));
}

#[test]
fn a_timeout_of_zero_still_takes_a_ready_key() {
    let q = Rig::new();
    q.put("a");
    assert_eq!(*q.take_timeout(ZERO).unwrap().key(), "a");
}

#[test]
fn twenty_threads_that_add_and_take_all_return_at_the_close() {
    let _watchdog = Watchdog::start();
    for _ in 0..5 {
        let queue = &Queue::new();
        thread::scope(|scope| {
            for key in 0..20 {
                scope.spawn(move || {
                    while let Some(task) = queue.add(key % 7).ok().and_then(|_| queue.take()) {
                        task.done();
                    }
                });
            }
            until(|| queue.stats().succeeded > 50);
            queue.close();
        });
        assert_eq!(queue.stats().succeeded, queue.stats().started);
    }
}
