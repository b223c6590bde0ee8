//! Models that count wake-ups, to show that no thread is woken without a cause.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use crate::batches::{lingering, worker};
use crate::groups::{grouped, one_at_a_time};
use crate::models::{SECOND, batches_of, drain, full, join, pool, run_one, spawn};
use crate::queue::{AddOptions, Queue};
use crate::state::GroupLimits;
use crate::sync::{advance, thread, until_asleep, wake_ups};
use crate::time::Rate;
use crate::worker::Worker;

/// How many wake-ups `act` causes, from when so many `threads` sleep until as many do again.
pub fn woken_by<T>(threads: usize, act: impl FnOnce() -> T) -> usize {
    until_asleep(threads);
    let before = wake_ups();
    act();
    until_asleep(threads);
    wake_ups() - before
}

pub fn a_ready_key_wakes_one_taker() {
    let queue = Queue::new();
    let takers = [(); 3].map(|()| spawn(&queue, drain));
    let add_twice = || [queue.add_after(1, SECOND), queue.add_after(1, SECOND)];
    assert_eq!(woken_by(4, add_twice), 1, "only the delay thread");
    assert_eq!(woken_by(4, || advance(SECOND)), 2, "the delay thread and a taker");
    // The second call may let go of the lock while the taker is still waking.
    assert_eq!(woken_by(4, || [queue.add(1).is_ok(), queue.is_closed()]), 1);
    queue.close();
    assert_eq!(join(takers).iter().sum::<usize>(), 2);
}

pub fn a_later_deadline_leaves_the_delay_thread_asleep() {
    let queue = Queue::new();
    assert_eq!(woken_by(1, || [queue.add(0).is_ok(), queue.remove(&0)]), 0);
    queue.add_after(1, SECOND).unwrap();
    let later = AddOptions::new().after(3 * SECOND).reschedule();
    assert_eq!(woken_by(1, || queue.add_after(2, SECOND)), 0);
    assert_eq!(woken_by(1, || [1, 2].map(|key| queue.add_with(key, later.clone()))), 0);
}

pub fn a_deadline_that_is_gone_wakes_nobody() {
    let queue = Queue::new();
    queue.add_after(1, SECOND).unwrap();
    assert_eq!(woken_by(1, || queue.remove(&1)), 1, "to clear the alarm");
    assert_eq!(woken_by(1, || advance(SECOND)), 0);
}

pub fn a_run_token_that_no_key_waits_for_wakes_nobody() {
    let queue = Queue::builder().run_rate(Rate::new(1, SECOND)).build().unwrap();
    assert_eq!(woken_by(1, || queue.add(1)), 0);
    run_one(&queue);
    assert_eq!(woken_by(1, || advance(SECOND)), 0);

    queue.add(1).unwrap();
    queue.add(2).unwrap();
    run_one(&queue);
    assert_eq!(woken_by(1, || queue.close_now()), 1, "to clear the alarm");
    assert_eq!(woken_by(1, || advance(SECOND)), 0);
}

pub fn an_add_that_finds_a_run_token_wakes_only_the_taker() {
    let queue = Queue::builder().run_rate(Rate::new(1, SECOND)).build().unwrap();
    queue.add(1).unwrap();
    run_one(&queue);
    advance(SECOND);
    let taker = spawn(&queue, drain);
    assert_eq!(woken_by(2, || queue.add(2)), 1);
    queue.close();
    assert_eq!(join([taker]), [1]);
}

pub fn other_keys_wake_no_producer_and_no_watcher() {
    let queue = full(1);
    let producer = spawn(&queue, |queue| queue.add(1).is_ok());
    let watcher = spawn(&queue, |queue| queue.wait_idle().is_ok());
    assert_eq!(woken_by(3, || queue.add_with(2, AddOptions::new().ignore_capacity())), 0);
    queue.close_now();
    assert_eq!(join([producer, watcher]), [false, false]);
}

pub fn keys_that_a_limit_or_a_pause_holds_back_wake_nobody() {
    let (queue, groups) = grouped(one_at_a_time(), &[0]);
    let task = queue.take().unwrap();
    groups.pause(&1);
    let takers = [(); 2].map(|()| spawn(&queue, drain));
    assert_eq!(woken_by(3, || queue.add_all([1, 10])), 0);
    queue.pause();
    assert_eq!(woken_by(3, || (queue.add(20), groups.resume(&1), task.done())), 0);
    assert_eq!(woken_by(3, || advance(100 * SECOND)), 0);
    queue.close();
    assert_eq!(join(takers), [0, 0]);
}

pub fn a_groups_token_wakes_one_taker_however_many_keys_wait() {
    let (queue, _) = grouped(GroupLimits::new().rate(Rate::new(1, SECOND)), &[0, 1]);
    run_one(&queue);
    let takers = [(); 2].map(|()| spawn(&queue, drain));
    assert_eq!(woken_by(3, || queue.add_all([2, 3])), 0);
    // The taker spends the token, and may find that the delay thread already sleeps without an alarm.
    let woken = woken_by(3, || advance(SECOND));
    assert!(woken <= 3, "the delay thread twice and a taker, not {woken}");
    queue.close_now();
    assert_eq!(join(takers).iter().sum::<usize>(), 1);
}

pub fn only_the_producer_of_a_key_that_is_now_held_wakes() {
    let queue = full(1);
    let [one, two, three] = [1, 2, 3].map(|key| spawn(&queue, move |queue| queue.add(key).is_ok()));
    until_asleep(4);
    let before = wake_ups();
    queue.add_with(2, AddOptions::new().ignore_capacity()).unwrap();
    assert_eq!((join([two]), wake_ups() - before), ([true], 1));
    queue.close();
    assert_eq!(join([one, three]), [false; 2]);
}

pub fn only_the_surplus_workers_of_one_pool_are_recalled() {
    let (queue, needed) = (Queue::new(), Arc::new(AtomicUsize::new(2)));
    let (shrinks, other) = (pool(&queue), worker(&pool(&queue), 1));
    let [stays, leaves] = [0, 1].map(|number| {
        let (pool, needed) = (Arc::clone(&shrinks), Arc::clone(&needed));
        thread::spawn(move || batches_of(&pool, number, || number < needed.load(SeqCst)))
    });
    assert_eq!(woken_by(4, || shrinks.recall_workers(2)), 0);
    let before = wake_ups();
    needed.store(1, SeqCst);
    shrinks.recall_workers(1);
    join([leaves]);
    assert_eq!(wake_ups() - before, 1);
    queue.close();
    join([stays, other]);
}

pub fn keys_that_do_not_fill_a_batch_wake_no_worker() {
    let queue = Queue::new();
    let pool = lingering(&queue, 4, SECOND);
    let workers = [0, 1].map(|number| worker(&pool, number));
    assert_eq!(woken_by(3, || queue.add(1)), 1, "only the delay thread");
    assert_eq!(woken_by(3, || (queue.add(2), advance(SECOND / 2), queue.add(3))), 0);
    assert_eq!(woken_by(3, || advance(SECOND / 2)), 2, "the delay thread and a worker");
    assert_eq!(woken_by(3, || advance(100 * SECOND)), 0);
    queue.close();
    assert_eq!(join(workers).concat(), [3]);
}

pub fn an_interruption_wakes_only_its_own_handler() {
    let queue = full(2);
    let pool = pool(&queue);
    let [first, second] = [(); 2].map(|()| {
        let run = Worker::busy(&pool).run();
        spawn(&queue, move |queue| queue.sleep_in(&run, Duration::MAX))
    });
    until_asleep(3);
    let before = wake_ups();
    assert!(queue.cancel(&1));
    join([second]);
    assert_eq!(wake_ups() - before, 1);
    queue.close_now();
    join([first]);
}

pub fn cooldowns_pauses_and_tokens_are_swept_in_one_wake_up() {
    let tick = SECOND / 100;
    let limits = GroupLimits::new().rate(Rate::new(1, 5 * tick));
    let builder = Queue::builder().cooldown(10 * tick).group_limits(limits);
    let (queue, groups) = builder.build_grouped(|key: &Arc<u32>| Arc::clone(key)).unwrap();
    let keys = [0, 1, 2].map(Arc::new);
    for key in &keys {
        queue.add(Arc::clone(key)).unwrap();
        queue.take().unwrap().done();
        groups.pause_for(key, 7 * tick * **key);
        advance(tick);
    }
    let woken: usize = (0..20).map(|_| woken_by(1, || advance(5 * tick))).sum();
    assert_eq!((woken, keys.each_ref().map(Arc::strong_count)), (1, [1; 3]));
    assert_eq!(woken_by(1, || advance(100 * SECOND)), 0);
}
