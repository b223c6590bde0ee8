//! Batches for each group, beside mixed batches of the same keys.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use requeue::{GroupLimits, Queue, StopToken, ThreadPool};

use crate::measure::{Figure, as_long, race, time_threads};

const KEYS: u64 = 1_000_000;
const GROUPS: u64 = 1000;

/// So that the keys of the groups that only linger are not due while the others run.
const LINGER: Duration = Duration::from_secs(3600);

/// Times the keys from the first add until the last has run. Each group has ten whole batches.
fn export(per_group: bool, lingering: u64) -> Figure {
    // In a mixed batch a limit counts keys, so it would leave batches no larger than the groups are many.
    let limits = if per_group { GroupLimits::new().max_running(1) } else { GroupLimits::new() };
    let group_of = |&key: &u64| if key < KEYS { key % GROUPS } else { key };
    let queue = Queue::builder().fair_by(group_of).group_limits(limits).build().unwrap();
    queue.add_all(KEYS..KEYS + lingering).unwrap();

    let (count, all_ran) = (AtomicU64::new(0), StopToken::new());
    let pool = ThreadPool::builder(&queue).workers(2).batches(100).linger(LINGER);
    let done = all_ran.clone();
    let pool = if per_group { pool.per_group() } else { pool }.spawn(move |keys: &[u64], _| {
        if count.fetch_add(keys.len() as u64, Relaxed) + keys.len() as u64 == KEYS {
            done.stop();
        }
        Ok(())
    });
    let time = time_threads(KEYS, || {
        queue.add_all(0..KEYS).unwrap();
        all_ran.wait();
    });
    let report = pool.unwrap().shutdown_now().unwrap();
    assert_eq!((report.stats.succeeded, report.unfinished.len() as u64), (KEYS, lingering));
    time
}

pub fn batches_per_group() {
    let [alone, crowded, mixed] =
        race([&|| export(true, 0), &|| export(true, 100_000), &|| export(false, 0)]);
    as_long("batches per group", alone, ("mixed", mixed));
    as_long("batches per group, beside 100,000 that linger", crowded, ("mixed", mixed));
}
