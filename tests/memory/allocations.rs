//! What is allocated on the way, even if it is freed again.

use requeue::{GroupLimits, Queue, ThreadPool};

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
