//! Models that count wake-ups, to show that no thread is woken without a cause.

use crate::models::{SECOND, drain, full, join, run_one, spawn};
use crate::queue::{AddOptions, Queue};
use crate::sync::{advance, until_asleep, wake_ups};
use crate::time::Rate;

/// How many wake-ups `act` causes, from when so many `threads` sleep until as many do again.
fn woken_by<T>(threads: usize, act: impl FnOnce() -> T) -> usize {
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

pub fn other_keys_wake_no_producer_and_no_watcher() {
    let queue = full(1);
    let producer = spawn(&queue, |queue| queue.add(1).is_ok());
    let watcher = spawn(&queue, |queue| queue.wait_idle().is_ok());
    assert_eq!(woken_by(3, || queue.add_with(2, AddOptions::new().ignore_capacity())), 0);
    queue.close_now();
    assert_eq!(join([producer, watcher]), [false, false]);
}
