//! Many keys that come due together do not keep the queue's lock from others.

use std::thread::JoinHandle;

use requeue::{Backoff, ManualClock, Queue, Task, ThreadPool};

use crate::gate::{Gated, lock};
use crate::kit::*;
use crate::procfs::blocked;

const FLOOD: u32 = 3000;
const KEYS_PER_LOCK: usize = 256;

/// A queue with `keys` keys that are due in an hour.
fn flooded(clock: &ManualClock, keys: u32) -> Queue<Gated> {
    let builder = Queue::builder().manual_clock(clock).backoff(Backoff::constant(ZERO));
    let queue = builder.build().unwrap();
    queue.add_all_with((0..keys).map(|n| Gated(n, None)), plain().after(HOUR)).unwrap();
    queue
}

/// Moves the time, and returns once the work that this causes waits for a lock.
fn advance_until_blocked(clock: &ManualClock) -> JoinHandle<()> {
    let clock = clock.clone();
    blocked(move || clock.advance(HOUR))
}

#[test]
fn a_request_without_a_delay_leaves_most_of_the_flood_to_the_clock() {
    type Request = fn(&Queue<Gated>, Task<Gated>);
    let requests: [Request; 5] = [
        |_, task| task.requeue_after(ZERO),
        |_, task| task.retry(),
        |_, task| task.postpone(ZERO),
        |_, task| task.postpone_group(ZERO),
        |queue, task| {
            queue.add_rate_limited(task.key().clone()).unwrap();
            task.done();
        },
    ];
    for (n, request) in requests.into_iter().enumerate() {
        let (_watchdog, clock) = (Watchdog::start(), ManualClock::new());
        // The clock gets to this queue first, and is held up there.
        let earlier = flooded(&clock, 1);
        let queue = flooded(&clock, FLOOD);
        queue.add(Gated(FLOOD, None)).unwrap();
        let task = queue.try_take().unwrap();
        let unlock = lock(&earlier);
        let advance = advance_until_blocked(&clock);
        assert_eq!(queue.info(&Gated(0, None)).unwrap().due_in, ZERO);

        request(&queue, task);
        let ready = queue.stats().ready;
        assert!(ready <= KEYS_PER_LOCK, "request {n} made {ready} keys ready");
        unlock.stop();
        advance.join().unwrap();
        assert_eq!(queue.stats().ready, FLOOD as usize + 1);
    }
}

#[test]
fn a_whole_batch_without_delays_does_not_take_a_share_of_the_flood_for_each_key() {
    let (_watchdog, clock) = (Watchdog::start(), ManualClock::new());
    let earlier = flooded(&clock, 1);
    let queue = flooded(&clock, FLOOD);
    queue.add_all((FLOOD..FLOOD + 5).map(|n| Gated(n, None))).unwrap();
    let unlock = lock(&earlier);
    let advance = advance_until_blocked(&clock);

    let pool = ThreadPool::builder(&queue).workers(1).batches(5).spawn(|_, ctx| {
        ctx.queue().pause();
        Err("all five are retried at once".into())
    });
    until(|| queue.stats().retried == 5);
    let ready = queue.stats().ready;
    assert!((5..2 * KEYS_PER_LOCK).contains(&ready), "the batch made {ready} keys ready");
    unlock.stop();
    advance.join().unwrap();
    assert_eq!(pool.unwrap().shutdown().unwrap().stats.ready, FLOOD as usize + 5);
}

#[test]
fn a_thread_that_waits_for_the_lock_gets_it_after_one_share_of_the_flood() {
    for _ in 0..5 {
        let (_watchdog, clock) = (Watchdog::start(), ManualClock::new());
        let queue = flooded(&clock, FLOOD);
        let unlock = lock(&queue);
        let advance = advance_until_blocked(&clock);
        let reader = queue.clone();
        let reader = blocked(move || reader.stats().ready);
        unlock.stop();
        let ready = reader.join().unwrap();
        assert!(ready <= KEYS_PER_LOCK, "it waited for {ready} keys");
        advance.join().unwrap();
        assert_eq!(queue.stats().ready, FLOOD as usize);
    }
}

#[test]
fn a_close_lets_others_in_while_it_makes_a_flood_of_debounced_keys_ready() {
    let (_watchdog, clock) = (Watchdog::start(), ManualClock::new());
    let queue = Queue::builder().manual_clock(&clock).debounce(HOUR, HOUR).build().unwrap();
    queue.add_all((0..FLOOD).map(|n| Gated(n, None))).unwrap();
    let last = queue.add_tracked(Gated(FLOOD, None), plain()).unwrap();
    let unlock = lock(&queue);
    let (closer, reader) = (queue.clone(), queue.clone());
    let close = blocked(move || closer.close());
    let reader = blocked(move || reader.stats().ready);
    unlock.stop();
    let ready = reader.join().unwrap();
    assert!(ready <= KEYS_PER_LOCK, "it waited for {ready} keys");

    // The drain waits for the keys that are not ready yet, and so does their ticket.
    assert_eq!(std::iter::from_fn(|| queue.take()).map(Task::done).count(), FLOOD as usize + 1);
    assert!(last.wait().is_ok());
    close.join().unwrap();
}

#[test]
fn a_shutdown_whose_time_is_up_does_not_wait_for_a_flood_of_debounced_keys() {
    let (_watchdog, clock) = (Watchdog::start(), ManualClock::new());
    let queue = Queue::builder().manual_clock(&clock).debounce(HOUR, HOUR).build().unwrap();
    queue.add_all(0..FLOOD).unwrap();
    let pool = ThreadPool::builder(&queue).spawn(|_, _| Ok(())).unwrap();
    let report = pool.shutdown_timeout(ZERO).unwrap();
    assert_eq!(report.stats.delayed, FLOOD as usize - KEYS_PER_LOCK);
    assert_eq!(report.unfinished.len() as u64 + report.stats.succeeded, u64::from(FLOOD));
}
