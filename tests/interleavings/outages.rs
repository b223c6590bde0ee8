//! Workers that wait for their next `init`, the breaker of `retry_group`, and `track`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use crate::failure::TicketError;
use crate::groups::grouped;
use crate::models::{NANO, SECOND, drain, finish, full, join, pool, run_one, spawn};
use crate::queue::{AddOptions, Queue};
use crate::quiet::woken_by;
use crate::state::GroupLimits;
use crate::sync::{advance, thread, until_asleep, wake_ups};

pub fn a_close_or_a_halt_ends_every_workers_rest() {
    for end in [Queue::close, Queue::close_now] {
        let queue = full(1);
        let pool = pool(&queue);
        let workers = [0, 1].map(|number| {
            let pool = Arc::clone(&pool);
            thread::spawn(move || pool.rest(number, Duration::MAX, || true))
        });
        end(&queue);
        join(workers);
    }
}

pub fn a_surplus_workers_rest_ends_and_no_others() {
    let (queue, needed) = (Queue::new(), Arc::new(AtomicUsize::new(2)));
    let pool = pool(&queue);
    let [stays, leaves] = [0, 1].map(|number| {
        let (pool, needed) = (Arc::clone(&pool), Arc::clone(&needed));
        thread::spawn(move || pool.rest(number, SECOND, || number < needed.load(SeqCst)))
    });
    assert_eq!(woken_by(3, || queue.add(0)), 0, "a resting worker takes no key");
    let before = wake_ups();
    needed.store(1, SeqCst);
    pool.recall_workers(1);
    join([leaves]);
    assert_eq!(wake_ups(), before + 1);
    advance(SECOND);
    join([stays]);
}

pub fn the_last_pool_to_lose_its_workers_halts_the_queue() {
    let queue = Queue::new();
    let ticket = queue.add_tracked(0, AddOptions::new()).unwrap();
    let [first, second] = [pool(&queue), pool(&queue)];
    let watcher = spawn(&queue, |queue| queue.wait_idle().is_err());
    queue.close();
    first.lose_last_worker();
    assert!(!queue.halted().is_stopped());
    let last = thread::spawn(move || second.lose_last_worker());
    assert!(matches!(ticket.wait(), Err(TicketError::Closed)));
    join([last]);
    assert_eq!(join([watcher]), [true]);
}

pub fn the_end_of_a_breakers_pause_wakes_one_probe_and_its_success_the_rest() {
    for queue in [full(3), grouped(GroupLimits::new(), &[0, 1, 2]).0] {
        queue.take().unwrap().retry_group();
        let probe = spawn(&queue, |queue| queue.take().unwrap());
        advance(SECOND);
        let [probe] = join([probe]);
        // They keep their tasks, so no verdict can make up for a lost wake-up.
        let others = [(); 2].map(|()| spawn(&queue, |queue| queue.take().unwrap()));
        until_asleep(3);
        assert_eq!(queue.stats().running, 1);
        probe.done();
        assert_eq!(join(others).map(finish).iter().sum::<u32>(), 2);
    }
}

pub fn a_probe_that_hangs_holds_the_others_back_for_thirty_seconds() {
    for queue in [full(2), grouped(GroupLimits::new(), &[0, 1]).0] {
        queue.take().unwrap().retry_group();
        advance(SECOND);
        let taker = spawn(&queue, |queue| queue.take().unwrap());
        let [probe] = join([taker]);
        let other = spawn(&queue, run_one);
        assert_eq!(woken_by(2, || advance(30 * SECOND - NANO)), 0);
        advance(NANO);
        assert_eq!(join([other])[0] + finish(probe), 1);
    }
}

pub fn a_key_that_is_added_during_a_probe_sets_the_alarm_for_its_end() {
    for queue in [Queue::new(), grouped(GroupLimits::new(), &[]).0] {
        queue.add(0).unwrap();
        queue.take().unwrap().retry_group();
        advance(SECOND);
        let probe = queue.take().unwrap();
        let taker = spawn(&queue, run_one);
        let adder = spawn(&queue, |queue| queue.add(1).is_ok());
        advance(30 * SECOND);
        assert_eq!((join([adder]), join([taker])), ([true], [1]));
        probe.done();
    }
}

pub fn a_close_that_races_a_failed_host_leaves_no_taker_or_ticket_waiting() {
    let (queue, _) = grouped(GroupLimits::new().max_running(1), &[0]);
    let task = queue.take().unwrap();
    let ticket = queue.add_tracked(1, AddOptions::new()).unwrap();
    let taker = spawn(&queue, drain);
    let closer = spawn(&queue, Queue::close);
    task.retry_group();
    join([closer]);
    // The close ends a pause that came before it. One that comes after it is for good.
    assert_eq!(join([taker]), [usize::from(ticket.wait().is_ok())]);
}

pub fn a_ticket_that_races_the_verdict_of_its_run_is_refused_or_answered() {
    let queue = full(1);
    let task = queue.take().unwrap();
    let tracker = spawn(&queue, |queue| queue.track(&0).is_none_or(|ticket| ticket.wait().is_ok()));
    task.done();
    assert_eq!((join([tracker]), queue.stats().started), ([true], 1));
}
