//! What is allocated on the way, even if it is freed again.

use requeue::{AddOptions, Failure, GroupLimits, Queue, ThreadPool, TicketError};

use crate::{ALLOCATOR, HOUR, LITTLE, SPARE, leaves_under};

/// The fewest bytes that `work` allocates in several tries, since the test harness allocates too.
fn allocated_by(mut work: impl FnMut()) -> usize {
    let once = |_| {
        let before = ALLOCATOR.total_allocated();
        work();
        ALLOCATOR.total_allocated() - before
    };
    (0..10).map(once).min().unwrap()
}

#[test]
fn an_add_to_a_known_group_and_its_turn_allocate_nothing() {
    const GROUPS: u32 = 100;
    for limits in [GroupLimits::new(), GroupLimits::new().max_running(1).weight(2)] {
        let builder = Queue::builder().fair_by(|key| key % GROUPS).group_limits(limits);
        leaves_under(SPARE, builder, |queue, _| {
            // These keep the groups known.
            (0..GROUPS).for_each(|key| _ = queue.add_after(key, HOUR).unwrap());
            let cycle = || {
                (GROUPS..3 * GROUPS).for_each(|key| _ = queue.add(key).unwrap());
                (GROUPS..3 * GROUPS).for_each(|_| queue.try_take().unwrap().done());
            };
            assert_eq!(allocated_by(cycle), 0);
        });
    }
}

#[test]
fn a_hundred_runs_at_once_allocate_nothing_the_second_time() {
    leaves_under(SPARE, Queue::builder(), |queue, _| {
        let mut tasks = Vec::new();
        let cycle = || {
            (0..100).for_each(|key| _ = queue.add(key).unwrap());
            tasks.extend(std::iter::from_fn(|| queue.try_take().ok()));
            tasks.drain(..).for_each(|task| task.done());
        };
        assert_eq!(allocated_by(cycle), 0);
    });
}

#[test]
fn a_huge_max_keys_allocates_only_for_the_keys_that_come() {
    leaves_under(LITTLE, Queue::<u8>::builder(), |_, meter| {
        for max_keys in [1 << 20, usize::MAX] {
            let bytes = allocated_by(|| {
                let queue = Queue::builder().manual_clock(&meter.clock).build().unwrap();
                queue.add_all(0..3).unwrap();
                let pool = ThreadPool::builder(&queue).workers(1).feed(|_| Ok(()));
                let report = pool.batches(max_keys).linger(HOUR).run(|_, _| Ok(()));
                assert_eq!(report.unwrap().stats.succeeded, 3);
            });
            assert!(bytes < LITTLE, "{bytes} bytes");
        }
    });
}

/// A walk over keys lists them first, so the bytes that are allocated show how many were visited.
#[test]
fn pausing_each_group_of_a_batch_after_a_close_visits_only_its_own_tickets() {
    let bytes_a_key = |keys: u32| {
        let queue = Queue::builder().fair_by(|key: &u32| *key).build().unwrap();
        let track = |key| queue.add_tracked(key, AddOptions::new()).unwrap();
        let tickets: Vec<_> = (0..keys).map(track).collect();
        let before = ALLOCATOR.total_allocated();
        let pool = ThreadPool::builder(&queue).workers(1).batches(usize::MAX);
        let report = pool.run(|_, ctx| {
            ctx.queue().close();
            Err(Failure::postpone_group("not now", HOUR))
        });
        assert_eq!(report.unwrap().stats.postponed, u64::from(keys));
        assert!(tickets.iter().all(|ticket| matches!(ticket.wait(), Err(TicketError::Closed))));
        (ALLOCATOR.total_allocated() - before) / keys as usize
    };
    leaves_under(LITTLE, Queue::<u8>::builder(), |_, _| {
        let (few, many) = (bytes_a_key(500), bytes_a_key(4000));
        assert!(many < 2 * few, "{few} bytes a key for few keys, and {many} for many");
    });
}
