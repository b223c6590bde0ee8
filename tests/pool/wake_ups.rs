//! An event wakes only the threads that it can serve, however many sleep.

use std::thread;

use requeue::{GroupLimits, Queue, ThreadPool};

use crate::kit::*;
use crate::procfs::{ThreadStatus, threads};

const MANY: usize = 40;
/// Allows for a thread that was still on its way to sleep when it was first seen.
const FEW: usize = 4;

/// Waits until so many threads have this prefix, and all of them stay asleep.
fn asleep(prefix: &str, count: usize) -> Vec<ThreadStatus> {
    let mut seen = Vec::new();
    until(|| {
        let before = std::mem::replace(&mut seen, threads(prefix));
        seen.len() == count && seen.iter().all(|thread| thread.asleep) && seen == before
    });
    seen
}

/// Checks that few of the threads that are in both lists have run in between.
#[track_caller]
fn assert_few_woke(before: &[ThreadStatus], after: &[ThreadStatus]) {
    let has_run =
        |new: &&ThreadStatus| before.iter().any(|old| old.name == new.name && old != *new);
    let woken: Vec<_> = after.iter().filter(has_run).map(|thread| &thread.name).collect();
    assert!(woken.len() <= FEW, "{woken:?}");
}

#[test]
fn room_for_one_key_wakes_only_the_producers_of_that_key() {
    let _watchdog = Watchdog::start();
    let queue = Queue::builder().capacity(1).build().unwrap();
    queue.add(MANY).unwrap();
    thread::scope(|scope| {
        for number in 0..MANY {
            let (producer, queue) = (thread::Builder::new().name(format!("room-{number}")), &queue);
            producer.spawn_scoped(scope, move || queue.add(number / 2)).unwrap();
        }
        let lists: Vec<_> = (0..3)
            .map(|runs| {
                let sleepers = asleep("room-", MANY - 2 * runs);
                queue.take().unwrap().done();
                sleepers
            })
            .collect();
        queue.close();
        lists.windows(2).for_each(|pair| assert_few_woke(&pair[0], &pair[1]));
    });
}

#[test]
fn growing_or_shrinking_a_pool_lets_the_other_workers_sleep() {
    let q = Rig::with(|q| q.name("resized"));
    let pool = ThreadPool::builder(&q).workers(MANY).spawn(succeed).unwrap();
    let mut before = asleep("resized-", MANY + 1);
    for workers in [MANY + 1, MANY + 2, MANY + 1, MANY - 1] {
        pool.set_workers(workers).unwrap();
        let after = asleep("resized-", workers + 1);
        assert_few_woke(&before, &after);
        before = after;
    }
}

#[test]
fn an_interruption_wakes_only_its_own_handler() {
    let _watchdog = Watchdog::start();
    let queue = Queue::builder().name("napping").build().unwrap();
    queue.add_all(0..MANY).unwrap();
    let pool = ThreadPool::builder(&queue).workers(MANY).spawn(|_, ctx| Ok(ctx.sleep(HOUR)?));
    until(|| queue.stats().running == MANY);
    let before = asleep("napping-", MANY + 2);
    queue.cancel(&7);
    until(|| queue.stats().cancelled == 1);
    let after = asleep("napping-", MANY + 2);
    assert_eq!(pool.unwrap().shutdown_now().unwrap().unfinished.len(), MANY - 1);
    assert_few_woke(&before, &after);
}

#[test]
fn keys_that_are_held_back_wake_no_worker() {
    let (q, groups) = grouped(|q| q.name("held").group_limits(GroupLimits::new().max_running(1)));
    let task = q.start("b0");
    groups.pause(&'a');
    let pool = ThreadPool::builder(&q).workers(MANY).spawn(succeed).unwrap();
    let before = asleep("held-", MANY + 1);
    for key in "a1 a2 a3 a4 a5 a6 b1 b2 b3 b4 b5 b6".split(' ') {
        q.put(key);
        asleep("held-", MANY + 1);
    }
    let after = asleep("held-", MANY + 1);
    task.done();
    drop(pool);
    assert_few_woke(&before, &after);
}

#[test]
fn keys_that_linger_wake_no_worker_and_their_batch_wakes_one() {
    let q = Rig::with(|q| q.name("linger"));
    let pool = ThreadPool::builder(&q).workers(MANY).batches(10).linger(HOUR);
    let _pool = pool.spawn(|_, _| Ok(())).unwrap();
    let before = asleep("linger-", MANY + 1);
    for key in "0 1 2 3 4 5 6 7 8 9".split(' ') {
        q.put(key);
        asleep("linger-", MANY + 1);
    }
    q.wait_idle().unwrap();
    assert_few_woke(&before, &asleep("linger-", MANY + 1));
}
