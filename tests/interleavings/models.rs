//! Small programs, one promise each. A thread that is never woken shows as a deadlock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use crate::queue::{AddError, AddOptions, Dispatcher, Queue, TakeError, Task, WaitError};
use crate::state::Added;
use crate::sync::thread::{self, JoinHandle};
use crate::sync::{advance, now, until_asleep};
use crate::time::{Backoff, Rate};
use crate::util::limits::MAX_KEYS;
use crate::worker::Worker;

pub const NANO: Duration = Duration::from_nanos(1);
pub const SECOND: Duration = Duration::from_secs(1);

pub fn spawn<K: Send + Sync + 'static, T: Send + 'static>(
    queue: &Queue<K>,
    body: impl FnOnce(&Queue<K>) -> T + Send + 'static,
) -> JoinHandle<T> {
    let queue = queue.clone();
    thread::spawn(move || body(&queue))
}

pub fn join<T, const N: usize>(threads: [JoinHandle<T>; N]) -> [T; N] {
    threads.map(|thread| thread.join().unwrap())
}

pub fn finish(task: Task<u32>) -> u32 {
    let key = *task.key();
    task.done();
    key
}

pub fn run_one(queue: &Queue<u32>) -> u32 {
    finish(queue.take().unwrap())
}

pub fn drain(queue: &Queue<u32>) -> usize {
    std::iter::from_fn(|| queue.take()).map(finish).count()
}

/// A pool's worker loop for batches. Returns the size of each of its batches.
pub fn batches_of(
    pool: &Arc<Dispatcher<u32>>,
    worker: usize,
    wanted: impl Fn() -> bool,
) -> Vec<usize> {
    Worker::new(pool, worker).serve(wanted)
}

/// Starts a worker, which returns how many keys it ran.
fn worker(
    pool: &Arc<Dispatcher<u32>>,
    number: usize,
    wanted: impl Fn() -> bool + Send + 'static,
) -> JoinHandle<usize> {
    let pool = Arc::clone(pool);
    thread::spawn(move || batches_of(&pool, number, wanted).len())
}

pub fn pool(queue: &Queue<u32>) -> Arc<Dispatcher<u32>> {
    Arc::new(Dispatcher::new(queue.clone(), None).unwrap())
}

/// A queue whose room is all taken by the keys from 0 on.
pub fn full(capacity: u32) -> Queue<u32> {
    let queue = Queue::builder().capacity(capacity as usize).build().unwrap();
    (0..capacity).for_each(|key| assert_eq!(queue.add(key), Ok(Added::New)));
    queue
}

pub fn an_add_wakes_a_taker_that_is_falling_asleep() {
    let queue = Queue::new();
    let taker = spawn(&queue, run_one);
    queue.add(1).unwrap();
    assert_eq!(join([taker]), [1]);
}

pub fn each_woken_taker_wakes_the_next() {
    let queue = Queue::new();
    // They keep their tasks, so no verdict can make up for a lost wake-up.
    let takers = [(); 3].map(|()| spawn(&queue, |queue| queue.take().unwrap()));
    (1..=3).for_each(|key| assert_eq!(queue.add(key), Ok(Added::New)));
    assert_eq!(join(takers).map(finish).iter().sum::<u32>(), 6);
}

pub fn the_taker_that_became_idle_last_is_woken_first() {
    let queue = Queue::new();
    let takers = [2, 3, 4].map(|sleepers| {
        let taker = spawn(&queue, drain);
        until_asleep(sleepers);
        taker
    });
    for key in 0..3 {
        queue.add(key).unwrap();
        until_asleep(4);
    }
    queue.close();
    assert_eq!(join(takers), [0, 0, 3]);
}

pub fn a_taker_that_times_out_loses_no_wake_up() {
    let queue = Queue::new();
    let hasty = spawn(&queue, |queue| queue.take_timeout(SECOND).map(finish));
    let patient = spawn(&queue, run_one);
    until_asleep(3);
    let clock = thread::spawn(|| advance(SECOND));
    queue.add(1).unwrap();
    join([clock]);
    match join([hasty]) {
        [Ok(1)] => assert_eq!(queue.add(1), Ok(Added::New)),
        other => assert_eq!(other, [Err(TakeError::Empty)]),
    }
    assert_eq!(join([patient]), [1]);
}

pub fn an_add_that_races_a_finish_gets_one_exclusive_run() {
    let (queue, running) = (Queue::new(), Arc::new(AtomicBool::new(true)));
    queue.add(1).unwrap();
    let first = queue.take().unwrap();
    let taker = spawn(&queue, {
        let running = Arc::clone(&running);
        move |queue| queue.take().inspect(|_| assert!(!running.load(SeqCst))).map(finish)
    });
    let adder = spawn(&queue, |queue| queue.add(1));
    running.store(false, SeqCst);
    first.done();
    assert_eq!(join([adder]), [Ok(Added::New)]);
    assert_eq!(join([taker]), [Some(1)]);
    assert_eq!(queue.snapshot(), []);
}

pub fn an_earlier_deadline_wakes_the_delay_thread() {
    let queue = Queue::new();
    let taker = spawn(&queue, run_one);
    queue.add_after(1, 100 * SECOND).unwrap();
    queue.add_after(2, SECOND).unwrap();
    advance(SECOND);
    assert_eq!(join([taker]), [2]);
    assert_eq!(queue.stats().delayed, 1);
}

pub fn an_add_brings_a_retry_forward_to_a_second_after_the_failure() {
    let queue = Queue::builder().backoff(Backoff::constant(100 * SECOND)).build().unwrap();
    queue.add(0).unwrap();
    let task = queue.take().unwrap();
    let taker = spawn(&queue, |queue| (run_one(queue), now()));
    let adder = spawn(&queue, |queue| queue.add(0).is_ok());
    task.retry();
    advance(SECOND);
    assert_eq!((join([adder]), join([taker])), ([true], [(0, SECOND)]));
}

pub fn a_run_token_wakes_a_taker_while_draining() {
    let queue = Queue::builder().run_rate(Rate::new(1, SECOND)).build().unwrap();
    queue.add(1).unwrap();
    queue.add(2).unwrap();
    assert_eq!(run_one(&queue), 1);
    let takers = [(); 2].map(|()| spawn(&queue, drain));
    queue.close();
    advance(SECOND);
    assert_eq!(join(takers).iter().sum::<usize>(), 1);
}

pub fn close_releases_takers_and_blocked_producers() {
    let queue = full(1);
    let task = queue.take().unwrap();
    let takers = [(); 2].map(|()| spawn(&queue, drain));
    let producers = [1, 2].map(|key| spawn(&queue, move |queue| queue.add(key)));
    queue.close();
    assert_eq!(join(takers), [0, 0]);
    assert_eq!(join(producers), [Err(AddError::Closed(1)), Err(AddError::Closed(2))]);
    task.done();
}

pub fn close_leaves_takers_waiting_for_a_due_rerun() {
    let queue = full(1);
    let task = queue.take().unwrap();
    queue.add(0).unwrap();
    let takers = [(); 2].map(|()| spawn(&queue, drain));
    queue.close();
    task.done();
    assert_eq!(join(takers).iter().sum::<usize>(), 1);
}

pub fn room_wakes_each_producer_in_turn() {
    let queue = full(2);
    let producers = [2, 3].map(|key| spawn(&queue, move |queue| queue.add(key)));
    assert!(queue.remove(&0) && queue.remove(&1));
    assert_eq!(join(producers), [Ok(Added::New); 2]);
}

pub fn a_blocked_producer_merges_once_its_key_is_held() {
    let queue = full(1);
    let producer = spawn(&queue, |queue| queue.add(1));
    queue.add_with(1, AddOptions::new().ignore_capacity()).unwrap();
    assert_eq!(join([producer]), [Ok(Added::Merged)]);
}

pub fn no_add_passes_the_limit_on_keys() {
    let queue = Queue::new();
    (1..MAX_KEYS).for_each(|key| assert_eq!(queue.add(key), Ok(Added::New)));
    let (plain, forced) = (AddOptions::new(), AddOptions::new().ignore_capacity());
    let producers = [(10, plain), (11, forced)]
        .map(|(key, options)| spawn(&queue, move |queue| queue.add_with(key, options)));
    let results = join(producers);
    assert!(matches!(results, [Ok(_), Err(AddError::Full(11))] | [Err(AddError::Full(10)), Ok(_)]));
    assert_eq!(queue.add(1), Ok(Added::Merged));
}

pub fn lifting_the_capacity_releases_every_producer() {
    let queue = full(1);
    let producers = [1, 2].map(|key| spawn(&queue, move |queue| queue.add(key)));
    let pool = pool(&queue);
    let _lifted = pool.lift_capacity();
    assert_eq!(join(producers), [Ok(Added::New); 2]);
}

pub fn every_idle_waiter_sees_a_moment_of_idleness() {
    let queue = full(1);
    let waiters =
        [Queue::wait_idle, Queue::wait_idle, Queue::wait_settled].map(|wait| spawn(&queue, wait));
    until_asleep(4);
    run_one(&queue);
    queue.add(1).unwrap();
    assert_eq!(join(waiters), [Ok(()); 3]);
}

pub fn waiters_learn_that_a_closed_queue_is_over() {
    let queue = full(1);
    let task = queue.take().unwrap();
    let waiters = [Queue::wait_idle, Queue::wait_settled].map(|wait| spawn(&queue, wait));
    let closer = spawn(&queue, Queue::close);
    task.retry();
    join([closer]);
    assert_eq!(join(waiters), [Err(WaitError::Closed), Ok(())]);
}

pub fn finishing_loses_no_accepted_key() {
    let queue = full(2);
    let pool = pool(&queue);
    let workers = [0, 1].map(|number| worker(&pool, number, || true));
    let late = spawn(&queue, |queue| queue.add(2).is_ok());
    pool.close_when_idle();
    let [accepted] = join([late]);
    assert_eq!(join(workers).iter().sum::<usize>(), 2 + usize::from(accepted));
    assert!(queue.closed().is_stopped());
}

pub fn a_surplus_worker_leaves_and_passes_its_wake_up_on() {
    let (queue, needed) = (Queue::new(), Arc::new(AtomicUsize::new(3)));
    let pool = pool(&queue);
    let [stays, leaves @ ..] = [0, 1, 2].map(|number| {
        let needed = Arc::clone(&needed);
        worker(&pool, number, move || number < needed.load(SeqCst))
    });
    let adder = spawn(&queue, |queue| queue.add(1));
    needed.store(1, SeqCst);
    pool.recall_workers(1);
    assert_eq!(join([adder]), [Ok(Added::New)]);
    let ran = join(leaves).iter().sum::<usize>();
    queue.wait_idle().unwrap();
    queue.close();
    assert_eq!(ran + join([stays])[0], 1);
}

/// Shuttle waits for every thread, the delay thread too.
pub fn the_last_handle_ends_the_delay_thread() {
    let (queue, key) = (Queue::new(), Arc::new(1));
    queue.add(Arc::clone(&key)).unwrap();
    let task = queue.take().unwrap();
    let holders = [thread::spawn(|| task.retry_after(30 * SECOND)), spawn(&queue, |_| ())];
    drop(queue);
    join(holders);
    assert_eq!(Arc::strong_count(&key), 1);
}
