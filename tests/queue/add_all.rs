//! `add_all`: many adds in one call.

use std::thread;

use requeue::{AddError, Backoff, Queue};

use crate::rig::*;
use crate::watchdog::Watchdog;

#[test]
fn it_is_one_add_after_another_and_counts_the_new_ones() {
    let q = Rig::new();
    let running = q.start("r");
    q.put("b");
    assert_eq!(q.add_all(["a", "b", "r", "a", "c"]), Ok(3));
    assert_eq!(q.add_all([]), Ok(0));
    running.done();
    assert_eq!(q.drain(), "b a c r");
}

#[test]
fn the_options_apply_to_each_key_with_its_own_backoff() {
    let q = Rig::with(|q| q.backoff(Backoff::exponential(secs(1), HOUR)));
    q.put_with("b", plain().after(HOUR).retries(2));
    assert_eq!(q.add_all_with(["a", "b"], limited().priority(1)), Ok(1));
    assert_eq!(q.held(), "a in 1s priority=1, b in 4s retries=2 priority=1");
}

#[test]
fn the_first_refusal_hands_back_that_key_and_all_after_it() {
    // Some of these are at the edge of the keys that are read ahead together.
    for room in [1, 255, 256, 257, 512, 999] {
        let queue = Queue::builder().capacity(room).build().unwrap();
        let refused = queue.add_all_with(0..1000, plain().wait_for_room(ZERO));
        assert_eq!(refused, Err(AddError::Full(Vec::from_iter(room..1000))));
        assert_eq!(queue.stats().ready, room);
        queue.close();
        assert_eq!(queue.add_all(0..1000), Err(AddError::Closed(Vec::from_iter(0..1000))));
    }
}

#[test]
fn the_iterator_may_use_the_queue() {
    let q = Rig::new();
    q.put("b");
    assert_eq!(q.add_all(["a", "b"].into_iter().filter(|key| q.info(key).is_none())), Ok(1));
    assert_eq!(q.totals(), "added=2");
}

#[test]
fn it_wakes_a_taker_before_it_waits_for_room() {
    let _watchdog = Watchdog::start();
    let queue = Queue::builder().capacity(2).build().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            for key in 0..300 {
                let task = queue.take().unwrap();
                assert_eq!(*task.key(), key);
                task.done();
            }
        });
        assert_eq!(queue.add_all(0..300), Ok(300));
    });
}
