//! The halves of a batch, which any worker may take.

use std::time::Duration;

use crate::batches::{lingering, track, worker};
use crate::groups::grouped;
use crate::models::{SECOND, full, join, spawn};
use crate::queue::Queue;
use crate::quiet::woken_by;
use crate::state::GroupLimits;
use crate::sync::{advance, thread};
use crate::tenants::per_group;
use crate::time::Rate;
use crate::worker::Worker;

pub fn each_half_wakes_a_worker_and_does_not_linger() {
    for (pool, linger) in
        [lingering, per_group].into_iter().flat_map(|pool| [(pool, Duration::ZERO), (pool, SECOND)])
    {
        let (queue, _) = grouped(GroupLimits::new(), &[0, 1, 2, 3]);
        let pool = pool(&queue, 4, linger);
        let mut first = Worker::busy(&pool);
        // They keep their keys, so no verdict can make up for a lost wake-up.
        let others = [1, 2].map(|number| {
            let mut other = Worker::new(&pool, number);
            thread::spawn(move || other.take().then_some(other).unwrap())
        });
        first.halve();
        first.leave();
        let mut others = join(others);
        others.sort_by_key(|other| other.keys()[0]);
        assert_eq!(others.each_ref().map(Worker::keys), [[0, 1], [2, 3]]);
        others.into_iter().for_each(Worker::leave);
    }
}

pub fn each_half_waits_for_a_token() {
    let queue = Queue::builder().run_rate(Rate::new(1, SECOND)).build().unwrap();
    let tickets = [0, 1].map(|key| track(&queue, key));
    let pool = lingering(&queue, 2, Duration::ZERO);
    let (mut first, other) = (Worker::busy(&pool), worker(&pool, 1));
    first.halve();
    assert_eq!(woken_by(2, || first.leave()), 1, "only the delay thread");
    for ticket in tickets {
        assert!(ticket.wait_timeout(Duration::ZERO).is_err());
        advance(SECOND);
        ticket.wait().unwrap();
    }
    queue.close();
    assert_eq!(join([other]), [[1, 1]]);
}

pub fn a_close_that_races_a_halving_waits_for_both_halves() {
    let queue = full(2);
    let pool = lingering(&queue, 2, Duration::ZERO);
    let (mut first, other) = (Worker::busy(&pool), worker(&pool, 1));
    let closer = spawn(&queue, Queue::close);
    first.halve();
    first.leave();
    join([closer]);
    assert_eq!((join([other]), queue.len()), ([vec![1, 1]], 0));
}
