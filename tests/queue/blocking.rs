//! Each call that sleeps is woken by each thing that it waits for.

use std::thread::JoinHandle;
use std::time::Duration;

use requeue::{AddError, Added, Queue, Rate, TakeError, Task, WaitError};

use crate::procfs::{blocked, threads};
use crate::rig::*;
use crate::watchdog::{Watchdog, until};

/// A call that is asleep on a thread of its own.
struct Sleeper<T>(JoinHandle<T>);

impl<T: Send + 'static> Sleeper<T> {
    #[track_caller]
    fn new(queue: &Queue<Key>, call: impl FnOnce(&Queue<Key>) -> T + Send + 'static) -> Self {
        let queue = queue.clone();
        Self(blocked(move || call(&queue)))
    }

    fn answer(self) -> T {
        self.0.join().unwrap()
    }
}

fn takers<const N: usize>(queue: &Queue<Key>) -> [Sleeper<Option<Task<Key>>>; N] {
    [(); N].map(|()| Sleeper::new(queue, Queue::take))
}

/// The keys that the takers got, sorted, with "-" for none. No run ends until all have answered.
fn taken<const N: usize>(takers: [Sleeper<Option<Task<Key>>>; N]) -> String {
    let tasks = takers.map(Sleeper::answer);
    let mut keys = tasks.map(|task| task.map_or("-", |task| *task.key()));
    keys.sort();
    keys.join(" ")
}

#[test]
fn each_add_wakes_a_taker() {
    let q = Rig::new();
    let takers = takers::<3>(&q);
    q.put("a b c");
    assert_eq!(taken(takers), "a b c");
}

#[test]
fn keys_that_come_due_together_wake_as_many_takers() {
    let q = Rig::new();
    q.put_with("a b c", after(10));
    let takers = takers::<3>(&q);
    q.pass(ms(10));
    assert_eq!(taken(takers), "a b c");
}

#[test]
fn a_second_taker_waits_until_the_key_is_done_and_runs_it_once_more() {
    let q = Rig::new();
    let a = q.start("a");
    q.put("a a");
    let [second] = takers(&q);
    a.done();
    second.answer().unwrap().done();
    assert_eq!(q.totals(), "added=2 merged=1 started=2 succeeded=2");
}

#[test]
fn a_timed_take_is_woken_too() {
    let q = Rig::new();
    let take = |q: &Queue<Key>| q.take_timeout(Duration::MAX).map(Task::done);
    let taker = Sleeper::new(&q, take);
    q.put("a");
    assert_eq!(taker.answer(), Ok(()));
    let taker = Sleeper::new(&q, take);
    q.close();
    assert_eq!(taker.answer(), Err(TakeError::Closed));
}

#[test]
fn closing_wakes_every_taker() {
    for close in [Queue::close, Queue::close_now] {
        let q = Rig::new();
        let takers = takers::<3>(&q);
        close(&q);
        assert_eq!(taken(takers), "- - -");
    }
}

#[test]
fn takers_wait_for_the_last_rerun_and_then_all_return() {
    type Ending = fn(&Rig, Task<Key>);
    let endings: [(Ending, &str); 4] = [
        (|_, a| a.done(), "- - a"),
        (|_, a| a.postpone(HOUR), "- - -"),
        (|q, _a| q.close_now(), "- - -"),
        (|q, _a| assert!(q.remove(&"a")), "- - -"),
    ];
    for (end, keys) in endings {
        let q = Rig::new();
        let a = q.start("a");
        q.put("a");
        q.close();
        let takers = takers::<3>(&q);
        end(&q, a);
        assert_eq!(taken(takers), keys);
    }
}

#[test]
fn close_hands_debounced_keys_to_sleeping_takers() {
    let q = Rig::with(|q| q.debounce(HOUR, HOUR));
    q.put("a b");
    let takers = takers::<3>(&q);
    q.close();
    assert_eq!(taken(takers), "- a b");
}

#[test]
fn run_tokens_wake_takers_also_while_draining() {
    let q = Rig::with(|q| q.run_rate(Rate::new(1, ms(10)).burst(2)));
    q.put("a b c d");
    assert_eq!(q.drain(), "a b");
    q.close();
    let takers = takers::<3>(&q);
    q.pass(ms(20));
    assert_eq!(taken(takers), "- c d");
}

#[test]
fn idle_waiters_all_wait_for_the_last_key() {
    let q = Rig::new();
    q.put("a b");
    let a = q.next("a");
    let wait = |q: &Queue<Key>| (q.wait_idle(), q.stats().succeeded);
    let waiters = [(); 2].map(|()| Sleeper::new(&q, wait));
    a.done();
    let late = Sleeper::new(&q, wait);
    assert!(waiters.iter().all(|waiter| !waiter.0.is_finished()));
    q.next("b").done();
    assert_eq!(waiters.map(Sleeper::answer), [(Ok(()), 2); 2]);
    assert_eq!(late.answer(), (Ok(()), 2));
}

#[test]
fn a_moment_of_idleness_is_enough_for_every_waiter() {
    let q = Rig::new();
    let a = q.start("a");
    let waiters = [
        Sleeper::new(&q, Queue::wait_idle),
        Sleeper::new(&q, Queue::wait_settled),
        Sleeper::new(&q, |q| q.wait_idle_timeout(Duration::MAX)),
        Sleeper::new(&q, |q| q.wait_settled_timeout(Duration::MAX)),
    ];
    a.done();
    q.put("b");
    q.close_now();
    assert_eq!(waiters.map(Sleeper::answer), [Ok(()); 4]);
}

#[test]
fn settling_does_not_end_a_wait_for_idle() {
    let q = Rig::new();
    let a = q.start("a");
    let [idle, settled] = [Queue::wait_idle, Queue::wait_settled].map(|w| Sleeper::new(&q, w));
    a.retry();
    assert_eq!(settled.answer(), Ok(()));
    q.close();
    assert_eq!(idle.answer(), Err(WaitError::Closed));
}

#[test]
fn removing_or_delaying_the_last_key_wakes_waiters() {
    let q = Rig::new();
    q.put("a");
    let [idle, settled] = [Queue::wait_idle, Queue::wait_settled].map(|w| Sleeper::new(&q, w));
    q.put_with("a", after(10).reschedule());
    assert_eq!(settled.answer(), Ok(()));
    q.remove(&"a");
    assert_eq!(idle.answer(), Ok(()));
}

#[test]
fn the_last_run_of_a_closed_queue_wakes_waiters() {
    let q = Rig::new();
    let a = q.start("a");
    q.put("left");
    q.close_now();
    let waiters = [Queue::wait_idle, Queue::wait_settled].map(|w| Sleeper::new(&q, w));
    a.done();
    assert_eq!(waiters.map(Sleeper::answer), [Err(WaitError::Closed); 2]);
}

#[test]
fn each_key_that_leaves_lets_a_producer_in() {
    let q = Rig::with(|q| q.capacity(3));
    let [a, b] = ["a", "b"].map(|key| q.start(key));
    q.put("c");
    let producers = [
        Sleeper::new(&q, |q| q.add("x")),
        Sleeper::new(&q, |q| q.add_ref(&"y")),
        Sleeper::new(&q, |q| q.add_with("z", plain().wait_for_room(Duration::MAX))),
    ];
    a.done();
    b.give_up();
    q.remove(&"c");
    assert_eq!(producers.map(Sleeper::answer), [Ok(Added::New); 3]);
    assert_eq!(q.stats().ready, 3);
}

#[test]
fn producers_that_wait_with_the_same_key_all_get_in() {
    let q = Rig::with(|q| q.capacity(1));
    let a = q.start("a");
    let producers = [(); 3].map(|()| Sleeper::new(&q, |q| q.add("b").is_ok()));
    a.done();
    assert_eq!(producers.map(Sleeper::answer), [true; 3]);
    assert_eq!(q.totals(), "added=2 merged=2 started=1 succeeded=1");
}

#[test]
fn a_retry_does_not_deadlock_with_a_waiting_producer() {
    let q = Rig::with(|q| q.capacity(1));
    let a = q.start("a");
    let producer = Sleeper::new(&q, |q| q.add_after("b", ms(20)));
    a.retry();
    q.next_in(ms(5), "a").done();
    assert_eq!(producer.answer(), Ok(Added::New));
    assert_eq!(q.held(), "b in 20ms");
}

#[test]
fn closing_hands_waiting_producers_their_keys() {
    for close in [Queue::close, Queue::close_now] {
        let q = Rig::with(|q| q.capacity(1));
        q.put("a");
        let producers = ["b", "c"].map(|key| Sleeper::new(&q, move |q| q.add(key)));
        close(&q);
        assert_eq!(
            producers.map(Sleeper::answer),
            ["b", "c"].map(|key| Err(AddError::Closed(key)))
        );
    }
}

#[test]
fn an_earlier_deadline_wakes_the_delay_thread() {
    let _watchdog = Watchdog::start();
    let queue = Queue::builder().name("earlier").build().unwrap();
    for far in [None, Some(HOUR)] {
        if let Some(delay) = far {
            queue.add_after("far", delay).unwrap();
        }
        until(|| threads("earlier-delay").iter().any(|thread| thread.asleep));
        let [taker] = takers(&queue);
        queue.add_after("near", ms(1)).unwrap();
        let task = taker.answer().unwrap();
        assert_eq!(*task.key(), "near");
        task.done();
    }
}

#[test]
fn dropping_the_last_handle_ends_the_delay_thread_at_once() {
    let _watchdog = Watchdog::start();
    let queue = Queue::builder().name("dropped").build().unwrap();
    queue.add_after("a", HOUR).unwrap();
    until(|| threads("dropped-delay").iter().any(|thread| thread.asleep));
    drop(queue);
    until(|| threads("dropped-delay").is_empty());
}
