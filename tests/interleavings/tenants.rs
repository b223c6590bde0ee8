//! A group's capacity, `per_group` and `flush`.

use std::sync::Arc;
use std::time::Duration;

use crate::batches::{lingering, worker};
use crate::groups::grouped;
use crate::models::{SECOND, join, pool, run_one, spawn};
use crate::queue::{AddOptions, Batches, Dispatcher, Queue};
use crate::quiet::woken_by;
use crate::state::GroupLimits;
use crate::sync::{advance, until_asleep};

fn room_for_one() -> GroupLimits {
    GroupLimits::new().capacity(1)
}

pub fn per_group(queue: &Queue<u32>, max_keys: usize, linger: Duration) -> Arc<Dispatcher<u32>> {
    let batches = Batches { max_keys, linger, per_group: true };
    Arc::new(Dispatcher::new(queue.clone(), Some(batches)).unwrap())
}

pub fn room_in_a_group_wakes_each_of_its_producers_in_turn() {
    let (queue, _) = grouped(room_for_one(), &[0]);
    let producers = [1, 2].map(|key| spawn(&queue, move |queue| queue.add(key).is_ok()));
    // Each verdict empties the group, and another group may then be made in its place.
    let first = run_one(&queue);
    queue.add(10).unwrap();
    assert_eq!(first + [(); 3].map(|()| run_one(&queue)).iter().sum::<u32>(), 13);
    assert_eq!(join(producers), [true; 2]);
}

pub fn a_producer_that_needs_room_twice_gets_both() {
    let builder = Queue::builder().capacity(2).group_limits(room_for_one());
    let queue = builder.fair_by(|key: &u32| key / 10).build().unwrap();
    queue.add_all([0, 10]).unwrap();
    let producers = [1, 20].map(|key| spawn(&queue, move |queue| queue.add(key).is_ok()));
    assert_eq!([(); 4].map(|()| run_one(&queue)).iter().sum::<u32>(), 31);
    assert_eq!(join(producers), [true; 2]);
}

pub fn groups_take_turns_at_the_room_of_a_full_queue() {
    let builder = Queue::builder().capacity(2).group_limits(room_for_one());
    let queue = builder.fair_by(|key: &u32| key / 10).build().unwrap();
    queue.add_all([0, 10]).unwrap();
    let producers =
        [1, 11].map(|key| spawn(&queue, move |queue| queue.add_all(key..key + 5).is_ok()));
    until_asleep(3);
    // This key leaves room for one other, though each group has room of its own.
    queue.add_with(20, AddOptions::new().after(Duration::MAX).ignore_capacity()).unwrap();
    assert_eq!([(); 2].map(|()| run_one(&queue)), [0, 10]);
    let groups = [(); 4].map(|()| {
        until_asleep(3);
        run_one(&queue) / 10
    });
    assert_eq!(groups.iter().sum::<u32>(), 2, "{groups:?}");
    queue.close();
    assert_eq!(join(producers), [false; 2]);
}

pub fn a_raised_or_lifted_capacity_or_a_close_releases_a_groups_producers() {
    for way in 0..3 {
        let (queue, groups) = grouped(room_for_one(), &[0]);
        let producers = [1, 2].map(|key| spawn(&queue, move |queue| queue.add(key).is_ok()));
        let pool = pool(&queue);
        let _lifted = (way == 0).then(|| pool.lift_capacity());
        match way {
            1 => groups.set_limits(&0, GroupLimits::new().capacity(3)).unwrap(),
            2 => queue.close(),
            _ => {}
        }
        assert_eq!(join(producers), [way < 2; 2]);
    }
}

pub fn a_groups_producer_merges_once_its_key_is_held() {
    let (queue, _) = grouped(room_for_one(), &[0]);
    let producer = spawn(&queue, |queue| queue.add(1).is_ok());
    queue.add_with(1, AddOptions::new().ignore_capacity()).unwrap();
    assert_eq!((join([producer]), queue.len()), ([true], 2));
}

pub fn other_groups_work_wakes_no_producer() {
    let (queue, _) = grouped(room_for_one(), &[0, 10]);
    let tasks = [(); 2].map(|()| queue.take().unwrap());
    let producers = [1, 2].map(|key| spawn(&queue, move |queue| queue.add(key).is_ok()));
    let [own, other] = tasks;
    assert_eq!(woken_by(3, || (other.done(), queue.add(11), run_one(&queue))), 0);
    queue.close();
    own.done();
    assert_eq!(join(producers), [false; 2]);
}

pub fn each_group_wakes_a_worker_when_its_own_time_is_up() {
    let (queue, _) = grouped(GroupLimits::new(), &[]);
    let worker = worker(&per_group(&queue, 3, 2 * SECOND), 0);
    let track = |key| queue.add_tracked(key, AddOptions::new()).unwrap();
    let early = track(0);
    advance(SECOND);
    let late = [10, 11].map(track);
    advance(SECOND);
    early.wait().unwrap();
    assert_eq!(queue.stats().started, 1);
    advance(SECOND);
    late[1].wait().unwrap();
    queue.close();
    assert_eq!(join([worker]), [[1, 2]]);
}

pub fn a_flush_a_finish_or_a_full_group_ends_any_lingering() {
    for (pool, way) in
        [lingering, per_group].into_iter().flat_map(|pool| [0, 1, 2].map(|way| (pool, way)))
    {
        let (queue, _) = grouped(GroupLimits::new().capacity(2), &[]);
        let pool = pool(&queue, 3, Duration::MAX);
        let worker = worker(&pool, 0);
        let ticket = queue.add_tracked(0, AddOptions::new()).unwrap();
        match way {
            0 => queue.flush(),
            1 => pool.close_when_idle(),
            _ => _ = queue.add(1).unwrap(),
        }
        ticket.wait().unwrap();
        queue.close();
        assert_eq!(join([worker])[0].len(), 1);
    }
}

pub fn a_flush_that_races_a_verdict_reaches_the_rerun() {
    for pool in [lingering, per_group] {
        let (queue, _) = grouped(GroupLimits::new(), &[0]);
        let task = queue.take().unwrap();
        let worker = worker(&pool(&queue, 3, Duration::MAX), 0);
        let ticket = queue.add_tracked(0, AddOptions::new()).unwrap();
        let flusher = spawn(&queue, Queue::flush);
        task.done();
        ticket.wait().unwrap();
        queue.close();
        assert_eq!((join([flusher]), join([worker])), ([()], [vec![1]]));
    }
}
