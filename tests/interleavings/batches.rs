//! `add_all`, batches and lingering.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use crate::groups::grouped;
use crate::models::{SECOND, batches_of, drain, full, join, run_one, spawn};
use crate::queue::{AddError, AddOptions, Batches, Dispatcher, Queue, Ticket};
use crate::state::GroupLimits;
use crate::sync::thread::{self, JoinHandle};
use crate::sync::{advance, until_asleep};

pub fn lingering(queue: &Queue<u32>, max_keys: usize, linger: Duration) -> Arc<Dispatcher<u32>> {
    let batches = Batches { max_keys, linger, per_group: false };
    Arc::new(Dispatcher::new(queue.clone(), Some(batches)).unwrap())
}

/// Starts a worker, which returns the sizes of its batches.
pub fn worker(pool: &Arc<Dispatcher<u32>>, number: usize) -> JoinHandle<Vec<usize>> {
    let pool = Arc::clone(pool);
    thread::spawn(move || batches_of(&pool, number, || true))
}

/// Waits until every key has run, and returns the sizes of the batches. The close comes only then,
/// since it would end any lingering.
fn sizes<const N: usize>(queue: &Queue<u32>, workers: [JoinHandle<Vec<usize>>; N]) -> Vec<usize> {
    queue.wait_idle().unwrap();
    queue.close();
    join(workers).concat()
}

/// Adds a key. A wait for its ticket does not take the queue's lock, unlike `wait_idle`, whose unlock
/// would make up for a lost alarm.
pub fn track(queue: &Queue<u32>, key: u32) -> Ticket {
    queue.add_tracked(key, AddOptions::new()).unwrap()
}

pub fn add_all_wakes_a_taker_before_it_waits_for_room() {
    let queue = Queue::builder().capacity(1).build().unwrap();
    let taker = spawn(&queue, |queue| [(); 3].map(|()| run_one(queue)));
    assert_eq!(queue.add_all([1, 2, 3]), Ok(3));
    assert_eq!(join([taker]), [[1, 2, 3]]);
}

pub fn add_all_that_waits_for_room_lets_a_blocked_producer_merge() {
    let queue = full(1);
    let producers = [(); 2].map(|()| spawn(&queue, |queue| queue.add_all([1, 2]).is_ok()));
    assert!(queue.remove(&0));
    let first = queue.take().unwrap();
    // Both have got past key 1 when the queue has counted three adds.
    while queue.stats().added + queue.stats().merged < 3 {
        thread::yield_now();
    }
    queue.remove(&1);
    first.done();
    assert_eq!(join(producers), [true; 2]);
}

pub fn a_close_makes_add_all_hand_back_the_first_key_that_it_did_not_add() {
    let queue = Queue::builder().capacity(1).build().unwrap();
    let producer = spawn(&queue, |queue| queue.add_all([0, 1, 2, 3]));
    assert_eq!(run_one(&queue), 0);
    queue.close();
    let accepted = 1 + drain(&queue) as u32;
    assert_eq!(join([producer]), [Err(AddError::Closed(accepted))]);
}

pub fn lingering_workers_make_one_batch_when_the_time_is_up() {
    let queue = Queue::new();
    let pool = lingering(&queue, 3, SECOND);
    let workers = [0, 1].map(|number| worker(&pool, number));
    let [first, _] = [1, 2].map(|key| track(&queue, key));
    advance(SECOND);
    first.wait().unwrap();
    assert_eq!(sizes(&queue, workers), [2]);
}

pub fn each_full_batch_wakes_a_lingering_worker() {
    let queue = Queue::new();
    let pool = lingering(&queue, 2, Duration::MAX);
    let workers = [0, 1].map(|number| worker(&pool, number));
    let adder = spawn(&queue, |queue| queue.add_all([1, 2, 3]));
    queue.add(0).unwrap();
    assert_eq!(join([adder]), [Ok(3)]);
    assert_eq!(sizes(&queue, workers), [2, 2]);
}

pub fn a_plain_taker_does_not_wait_for_a_lingering_worker() {
    let queue = Queue::new();
    let worker = worker(&lingering(&queue, 2, Duration::MAX), 0);
    let taker = spawn(&queue, run_one);
    queue.add(1).unwrap();
    assert_eq!(join([taker]), [1]);
    assert_eq!(sizes(&queue, [worker]), [0; 0]);
}

pub fn a_plain_taker_passes_a_full_batch_on() {
    let queue = Queue::new();
    let worker = worker(&lingering(&queue, 2, Duration::MAX), 0);
    let taker = spawn(&queue, |queue| queue.take().unwrap());
    queue.add_all([1, 2, 3]).unwrap();
    // It keeps its task until the batch has run, so no verdict can make up for a lost wake-up.
    let [task] = join([taker]);
    while queue.stats().succeeded < 2 {
        thread::yield_now();
    }
    task.done();
    assert_eq!(sizes(&queue, [worker]), [2]);
}

pub fn the_key_that_a_plain_taker_leaves_lingers_only_for_its_time() {
    let queue = Queue::new();
    let worker = worker(&lingering(&queue, 3, SECOND), 0);
    let taker = spawn(&queue, |queue| queue.take().unwrap());
    let [_, left] = [1, 2].map(|key| track(&queue, key));
    let [task] = join([taker]);
    advance(SECOND);
    left.wait().unwrap();
    task.done();
    assert_eq!(sizes(&queue, [worker]), [1]);
}

pub fn of_two_lingering_pools_the_one_that_is_due_first_wakes() {
    let queue = Queue::new();
    let [slow, quick] = [9 * SECOND, SECOND].map(|time| worker(&lingering(&queue, 2, time), 0));
    let ticket = track(&queue, 1);
    advance(SECOND);
    ticket.wait().unwrap();
    assert_eq!(sizes(&queue, [quick]), [1]);
    assert_eq!(join([slow]), [[0; 0]]);
}

pub fn a_full_queue_ends_the_lingering() {
    let queue = Queue::builder().capacity(2).build().unwrap();
    let worker = worker(&lingering(&queue, 3, Duration::MAX), 0);
    assert_eq!(queue.add_all([1, 2, 3, 4]), Ok(4));
    assert_eq!(sizes(&queue, [worker]), [2, 2]);
}

pub fn finishing_or_a_close_ends_the_lingering() {
    for end in [Dispatcher::close_when_idle, |pool: &Dispatcher<u32>| pool.queue().close()] {
        let queue = Queue::new();
        let pool = lingering(&queue, 2, Duration::MAX);
        let workers = [0, 1].map(|number| worker(&pool, number));
        queue.add(1).unwrap();
        end(&pool);
        assert_eq!(join(workers).concat(), [1]);
    }
}

pub fn a_resumed_group_fills_a_batch() {
    let (queue, groups) = grouped(GroupLimits::new(), &[0, 10]);
    groups.pause(&0);
    let worker = worker(&lingering(&queue, 2, Duration::MAX), 0);
    groups.resume(&0);
    assert_eq!(sizes(&queue, [worker]), [2]);
}

pub fn a_surplus_lingering_worker_passes_its_batch_on() {
    let (queue, needed) = (Queue::new(), Arc::new(AtomicUsize::new(2)));
    let pool = lingering(&queue, 2, SECOND);
    let stays = worker(&pool, 0);
    until_asleep(2);
    let leaves = thread::spawn({
        let (pool, needed) = (Arc::clone(&pool), Arc::clone(&needed));
        move || batches_of(&pool, 1, || needed.load(SeqCst) > 1)
    });
    // It sleeps last, so it is the first to be woken.
    until_asleep(3);
    let ticket = track(&queue, 1);
    let clock = thread::spawn(|| advance(SECOND));
    needed.store(1, SeqCst);
    pool.recall_workers(1);
    ticket.wait().unwrap();
    join([clock]);
    assert_eq!(sizes(&queue, [leaves, stays]), [1]);
}
