//! A pool that leaves a queue to other takers, as one does whose start fails.

use std::time::Duration;

use crate::batches::{lingering, track, worker};
use crate::groups::grouped;
use crate::models::{SECOND, full, join, pool, run_one, spawn};
use crate::quiet::woken_by;
use crate::state::GroupLimits;
use crate::sync::advance;
use crate::tenants::per_group;

pub fn a_drain_halts_when_no_pool_that_stays_has_workers() {
    for had_lost_workers in [false, true] {
        let queue = full(1);
        drop(pool(&queue));
        assert!(!queue.is_closed());
        let [leaves, lost, last] = [(); 3].map(|()| pool(&queue));
        let watcher = spawn(&queue, |queue| queue.wait_idle().is_err());
        queue.close();
        if had_lost_workers {
            leaves.lose_last_worker();
        }
        drop(leaves);
        lost.lose_last_worker();
        assert!(!queue.halted().is_stopped());
        drop(last);
        assert_eq!(join([watcher]), [true]);
    }
}

pub fn groups_stop_lingering_when_the_last_pool_leaves() {
    let (queue, _) = grouped(GroupLimits::new(), &[]);
    for key in [0, 1] {
        let [first, last] = [(); 2].map(|()| per_group(&queue, 3, Duration::MAX));
        queue.add(key).unwrap();
        drop(first);
        assert!(queue.try_take().is_err());
        let taker = spawn(&queue, run_one);
        drop(last);
        assert_eq!(join([taker]), [key]);
    }
}

pub fn a_pool_that_comes_and_goes_does_not_move_the_time_of_a_batch() {
    for pool in [lingering, per_group] {
        let (queue, _) = grouped(GroupLimits::new(), &[]);
        let worker = worker(&pool(&queue, 3, 3 * SECOND), 0);
        advance(SECOND);
        let ticket = track(&queue, 0);
        advance(SECOND);
        assert_eq!(woken_by(2, || drop(pool(&queue, 3, 3 * SECOND))), 0);
        assert_eq!(woken_by(2, || advance(SECOND)), 0);
        advance(SECOND);
        ticket.wait().unwrap();
        queue.close();
        assert_eq!(join([worker]), [[1]]);
    }
}
