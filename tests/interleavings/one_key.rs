//! Interruptions and tickets.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use crate::models::{full, join, pool, run_one, spawn};
use crate::queue::{AddOptions, Dispatcher, RunHandle};
use crate::state::{RunId, Verdict};

/// Gives a verdict, and starts the next run.
fn next_run(pool: &Dispatcher<u32>, last: Option<(RunId, Verdict)>) -> RunHandle {
    let mut next = None;
    pool.exchange(0, last, || true, |run| next = Some(RunHandle::new(&run)));
    next.unwrap()
}

pub fn an_interruption_ends_the_sleep_of_its_run_and_of_no_later_one() {
    let queue = full(1);
    let pool = pool(&queue);
    let first = next_run(&pool, None);
    let adder = spawn(&queue, |queue| queue.add_with(0, AddOptions::new().interrupt()).is_ok());
    queue.sleep_in(&first, Duration::MAX);
    assert!(queue.is_interrupted(&first));
    let second = next_run(&pool, Some((first.id, Verdict::Interrupted)));
    assert_eq!(join([adder]), [true]);
    assert!(!queue.is_interrupted(&second));
}

pub fn a_halt_ends_every_sleep() {
    let queue = full(2);
    let pool = pool(&queue);
    let handlers = [(); 2].map(|()| {
        let run = next_run(&pool, None);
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
