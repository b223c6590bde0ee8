//! `add_all`: many adds in one call.

use std::sync::mpsc;
use std::thread;

use requeue::{AddError, Backoff, Queue};

use crate::rig::*;
use crate::watchdog::{Watchdog, until};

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
fn the_first_refusal_hands_back_that_key_and_leaves_the_rest_in_the_iterator() {
    let (queue, mut keys) = (Queue::builder().capacity(3).build().unwrap(), 0..1000);
    let refused = queue.add_all_with(keys.by_ref(), plain().wait_for_room(ZERO));
    assert_eq!((refused, &keys, queue.len()), (Err(AddError::Full(3)), &(4..1000), 3));
    queue.close();
    assert_eq!((queue.add_all(keys.by_ref()), keys), (Err(AddError::Closed(4)), 5..1000));
}

#[test]
fn a_close_ends_an_endless_iterator_at_its_next_key() {
    let (_watchdog, queue) = (Watchdog::start(), Queue::new());
    let mut keys = (0..).inspect(|&key| {
        if key == 300 {
            queue.close();
        }
    });
    assert_eq!(queue.add_all(keys.by_ref()), Err(AddError::Closed(300)));
    assert_eq!((queue.len(), keys.next()), (300, Some(301)));
}

#[test]
fn each_key_of_a_channel_can_run_before_the_next_is_sent() {
    let (q, (sender, receiver)) = (Rig::new(), mpsc::channel());
    let queue = q.queue.clone();
    let adder = thread::spawn(move || queue.add_all(receiver));
    for key in ["a", "b", "a"] {
        sender.send(key).unwrap();
        let task = q.take().unwrap();
        assert_eq!(*task.key(), key);
        task.done();
    }
    drop(sender);
    assert_eq!(adder.join().unwrap(), Ok(3));
}

#[test]
fn a_close_ends_its_wait_for_room_and_no_key_is_lost() {
    let (_watchdog, queue) = (Watchdog::start(), Queue::builder().capacity(2).build().unwrap());
    let mut keys = 0..9;
    thread::scope(|scope| {
        scope.spawn(|| {
            until(|| queue.len() == 2);
            queue.close();
        });
        assert_eq!(queue.add_all(keys.by_ref()), Err(AddError::Closed(2)));
    });
    assert_eq!((queue.len(), keys), (2, 3..9));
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
