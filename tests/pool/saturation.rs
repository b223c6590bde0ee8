//! Threads that do nothing but use the queue, and so keep its lock busy.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;

use requeue::{Queue, StopToken, ThreadPool};

use crate::gate::{Gated, lock};
use crate::kit::*;
use crate::procfs::threads;

const PRODUCERS: usize = 4;

/// Runs `meanwhile` beside busy producers, two by single keys and two by `add_all`, and beside a pool
/// of each kind. It is given how many keys each producer has added. Then checks that each key ran.
fn saturate(name: &str, meanwhile: impl FnOnce(&Queue<Gated>, &[AtomicU32; PRODUCERS])) {
    let _watchdog = Watchdog::start();
    let queue = Queue::builder().name(name).build().unwrap();
    // `lock` compares its key with this one.
    queue.add_after(Gated(0, None), HOUR).unwrap();
    let builder = || ThreadPool::builder(&queue).workers(3);
    let singles = builder().spawn(|_, _| Ok(())).unwrap();
    let batches = builder().batches(32).spawn(|_, _| Ok(())).unwrap();

    let (added, next, stop) = (Default::default(), AtomicU32::new(1), StopToken::new());
    let produce = |number: usize, added: &AtomicU32| {
        let key = || Gated(next.fetch_add(1, Relaxed), None);
        while !stop.is_stopped() {
            let new = match number % 2 {
                0 => queue.add(key()).map(|_| 1).unwrap(),
                _ => queue.add_all([(); 32].map(|()| key())).unwrap(),
            };
            added.fetch_add(new as u32, Relaxed);
        }
    };
    thread::scope(|scope| {
        let added: &[AtomicU32; PRODUCERS] = &added;
        for (number, added) in added.iter().enumerate() {
            let thread = thread::Builder::new().name(format!("{name}-add"));
            thread.spawn_scoped(scope, move || produce(number, added)).unwrap();
        }
        meanwhile(&queue, added);
        stop.stop();
    });
    queue.close();
    let reports = [singles, batches].map(|pool| pool.join().unwrap());
    assert_eq!(reports[1].stats.succeeded, u64::from(next.into_inner() - 1));
}

/// Waits until each producer, and the workers, have done thousands of keys more.
fn all_get_on(queue: &Queue<Gated>, added: &[AtomicU32; PRODUCERS]) {
    for added in added {
        let goal = added.load(Relaxed) + 2000;
        until(|| added.load(Relaxed) >= goal);
    }
    let goal = queue.stats().succeeded + 2000;
    until(|| queue.stats().succeeded >= goal);
}

#[test]
fn no_busy_thread_shuts_another_out() {
    saturate("turns", all_get_on);
}

#[test]
fn busy_threads_stop_spinning_for_a_lock_that_stays_taken_and_go_on_afterwards() {
    saturate("stuck", |queue, added| {
        all_get_on(queue, added);
        let go_on = lock(queue);
        let mut before = Vec::new();
        until(|| {
            let now = threads("stuck-");
            assert!(now.len() >= PRODUCERS + 6, "{now:?}");
            now.iter().all(|thread| thread.asleep)
                && std::mem::replace(&mut before, now) == threads("stuck-")
        });
        go_on.stop();
        all_get_on(queue, added);
    });
}
