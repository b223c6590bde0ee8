//! What a burst of runs, groups, tickets or batches leaves behind.

use requeue::{AddOptions, GroupLimits, Queue, ThreadPool};

use crate::{HOUR, KEYS, LITTLE, SPARE, leaves_under};

#[test]
fn many_runs_at_once_give_their_memory_back_in_either_order() {
    for is_reversed in [false, true] {
        leaves_under(SPARE, Queue::builder(), |queue, _| {
            queue.add_all(0..KEYS).unwrap();
            let mut tasks: Vec<_> = (0..KEYS).map(|_| queue.try_take().unwrap()).collect();
            if is_reversed {
                tasks.reverse();
            }
            tasks.into_iter().for_each(|task| task.done());
        });
    }
}

#[test]
fn a_thousand_timers_that_outlast_a_burst_do_not_keep_its_memory() {
    leaves_under(SPARE, Queue::builder(), |queue, _| {
        queue.add_all_with(0..KEYS, AddOptions::new().after(HOUR)).unwrap();
        (1000..KEYS).for_each(|key| assert!(queue.remove(&key)));
    });
}

#[test]
fn groups_give_their_memory_back_after_limits_pauses_and_runs() {
    leaves_under(SPARE, Queue::<u8>::builder(), |_, meter| {
        let builder = Queue::builder().manual_clock(&meter.clock);
        let (queue, groups) = builder.build_grouped(|key: &u32| *key).unwrap();
        for key in 0..KEYS / 5 {
            groups.set_limits(&key, GroupLimits::new().max_running(1)).unwrap();
            groups.pause(&key);
            queue.add(key).unwrap();
        }
        assert!(meter.growth() > 5 * SPARE);
        for key in 0..KEYS / 5 {
            groups.resume(&key);
            groups.set_limits(&key, GroupLimits::new()).unwrap();
            queue.try_take().unwrap().done();
        }
        meter.assert_under(SPARE);
    });
}

/// What every hundredth key takes when all others have finished, or when those never came.
fn bytes_of_stragglers(after_burst: bool, stay_running: bool) -> usize {
    let mut bytes = 0;
    leaves_under(SPARE, Queue::<u8>::builder(), |_, meter| {
        let builder = Queue::builder().manual_clock(&meter.clock).fair_by(|key: &u32| *key);
        let queue = builder.build().unwrap();
        queue.add_all((0..4 * KEYS).filter(|key| after_burst || key % 100 == 0)).unwrap();
        let mut tasks: Vec<_> = std::iter::from_fn(|| queue.try_take().ok()).map(Some).collect();
        for task in &mut tasks {
            if task.as_ref().unwrap().key() % 100 != 0 {
                task.take().unwrap().done();
            } else if !stay_running {
                task.take().unwrap().requeue_after(HOUR);
            }
        }
        tasks.retain(Option::is_some);
        tasks.shrink_to_fit();
        bytes = meter.growth();
    });
    bytes
}

#[test]
fn a_few_groups_or_runs_that_outlast_a_burst_do_not_keep_its_memory() {
    for stay_running in [false, true] {
        let [after, alone] = [true, false].map(|burst| bytes_of_stragglers(burst, stay_running));
        assert!(after < 4 * alone, "{after} bytes after a burst, and {alone} alone");
    }
}

#[test]
fn a_million_dropped_tickets_for_one_key_take_the_memory_of_one() {
    leaves_under(LITTLE, Queue::builder(), |queue, _| {
        for _ in 0..1_000_000 {
            drop(queue.add_tracked(0_u8, AddOptions::new()).unwrap());
        }
    });
}

#[test]
fn a_key_that_keeps_failing_gathers_no_dropped_tickets() {
    leaves_under(LITTLE, Queue::builder(), |queue, meter| {
        let track = || queue.add_tracked(0_u8, AddOptions::new()).unwrap();
        let kept = track();
        for _ in 0..10_000 {
            let task = queue.try_take().unwrap();
            drop(track());
            task.retry();
            meter.clock.advance(HOUR);
        }
        assert!(kept.wait_timeout(std::time::Duration::ZERO).is_err());
    });
}

#[test]
fn answered_tickets_leave_nothing_in_the_queue() {
    leaves_under(SPARE, Queue::builder(), |queue, _| {
        let keys = KEYS / 5;
        (0..keys).for_each(|key| drop(queue.add_tracked(key, AddOptions::new()).unwrap()));
        (0..keys / 2).for_each(|key| assert!(queue.remove(&key)));
        (keys / 2..keys).for_each(|_| queue.try_take().unwrap().done());
    });
}

#[test]
fn an_idle_worker_keeps_little_of_a_huge_batch() {
    leaves_under(SPARE, Queue::builder(), |queue, meter| {
        queue.add_all(0..KEYS).unwrap();
        let pool = ThreadPool::builder(queue).workers(1).batches(usize::MAX).linger(HOUR);
        let _pool = pool.spawn(|_, _| Ok(())).unwrap();
        meter.clock.advance(HOUR);
        queue.wait_idle().unwrap();
        meter.assert_under(2 * SPARE);
    });
}
