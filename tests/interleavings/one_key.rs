//! Interruptions, cooldowns, and which run a ticket waits for.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use crate::failure::Verdict;
use crate::models::{SECOND, batches_of, drain, full, join, pool, run_one, spawn};
use crate::queue::{AddOptions, Queue};
use crate::state::Added;
use crate::sync::{advance, now, thread};
use crate::worker::Worker;

pub fn an_interruption_ends_the_sleep_of_its_run_and_of_no_later_one() {
    let queue = full(1);
    let pool = pool(&queue);
    let mut worker = Worker::busy(&pool);
    let first = worker.run();
    let adder = spawn(&queue, |queue| queue.add_with(0, AddOptions::new().interrupt()).is_ok());
    queue.sleep_in(&first, Duration::MAX);
    assert!(queue.is_interrupted(&first));
    worker.fail(Verdict::Retry);
    assert!(worker.take());
    assert_eq!(join([adder]), [true]);
    assert!(!queue.is_interrupted(&worker.run()));
}

pub fn a_halt_ends_every_sleep() {
    let queue = full(2);
    let pool = pool(&queue);
    let handlers = [(); 2].map(|()| {
        let run = Worker::busy(&pool).run();
        spawn(&queue, move |queue| {
            queue.sleep_in(&run, Duration::MAX);
            queue.halted().is_stopped()
        })
    });
    queue.close_now();
    assert_eq!(join(handlers), [true; 2]);
}

pub fn a_ticket_waits_for_a_run_that_began_after_its_add() {
    let (queue, runs) = (full(1), Arc::new(AtomicU32::new(1)));
    let stale = queue.take().unwrap();
    let waiter = spawn(&queue, {
        let runs = Arc::clone(&runs);
        move |queue| {
            queue.add_tracked(0, AddOptions::new().ignore_capacity()).unwrap().wait().unwrap();
            (runs.load(SeqCst), queue.stats().succeeded)
        }
    });
    stale.done();
    runs.store(2, SeqCst);
    run_one(&queue);
    assert_eq!(join([waiter]), [(2, 2)]);
}

pub fn a_worker_wakes_a_tickets_waiter_before_it_sleeps() {
    let queue = Queue::new();
    let pool = pool(&queue);
    let worker = thread::spawn(move || batches_of(&pool, 0, || true));
    queue.add_tracked(0, AddOptions::new()).unwrap().wait().unwrap();
    queue.close();
    assert_eq!(join([worker]), [[1]]);
}

pub fn an_interruption_before_the_first_look_is_seen_exactly_if_the_run_had_begun() {
    let queue = full(1);
    let taker = spawn(&queue, |queue| queue.take().unwrap());
    let added = queue.add_with(0, AddOptions::new().interrupt()).unwrap();
    let [task] = join([taker]);
    // The add merges if the key was still ready.
    assert_eq!(task.is_interrupted(), added == Added::New);
    task.done();
}

pub fn a_look_that_races_two_interruptions_does_not_hide_its_own() {
    let queue = full(2);
    let [other, task] = [(); 2].map(|()| queue.take().unwrap());
    let canceller = spawn(&queue, |queue| queue.cancel(&0) && queue.cancel(&1));
    // The first cancel makes a look take the lock, and the second can come in between.
    let looks = [(); 2].map(|()| {
        thread::yield_now();
        task.is_interrupted()
    });
    assert_ne!(looks, [true, false]);
    assert_eq!(join([canceller]), [true]);
    assert!(task.is_interrupted());
    [other, task].into_iter().for_each(|task| task.done());
}

pub fn a_cancel_that_races_a_verdict_reaches_no_other_key() {
    let queue = full(2);
    let pool = pool(&queue);
    let mut worker = Worker::busy(&pool);
    let first = worker.run();
    let canceller = spawn(&queue, |queue| queue.cancel(&0));
    // This run gets the id that the first one had.
    assert!(worker.take());
    let second = worker.run();
    join([canceller]);
    assert!(second.id.handout == first.id.handout && !queue.is_interrupted(&second));
}

/// A queue whose key 0 has just run.
fn cooling(gap: Duration) -> Queue<u32> {
    let queue = Queue::builder().cooldown(gap).build().unwrap();
    queue.add(0).unwrap();
    run_one(&queue);
    queue
}

pub fn the_end_of_a_cooldown_wakes_a_taker() {
    // This ends between two sweeps.
    let gap = SECOND / 10;
    let queue = cooling(gap);
    let taker = spawn(&queue, |queue| (run_one(queue), now()));
    let adder = spawn(&queue, |queue| queue.add(0));
    advance(gap);
    assert_eq!((join([adder]), join([taker])), ([Ok(Added::New)], [(0, gap)]));
}

pub fn an_add_that_races_the_sweep_of_its_key_runs_once() {
    let queue = cooling(SECOND);
    let adder = spawn(&queue, |queue| queue.add(0));
    advance(SECOND);
    assert_eq!((run_one(&queue), join([adder])), (0, [Ok(Added::New)]));
    assert_eq!(queue.snapshot(), []);
}

pub fn a_close_ends_a_cooldown_whenever_the_run_ends() {
    let queue = Queue::builder().cooldown(SECOND).build().unwrap();
    queue.add(0).unwrap();
    let task = queue.take().unwrap();
    queue.add(0).unwrap();
    let taker = spawn(&queue, drain);
    let closer = spawn(&queue, Queue::close);
    task.done();
    join([closer]);
    assert_eq!(join([taker]), [1]);
}
