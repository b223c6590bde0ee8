//! What failed keys, periodic keys, halves and merged values leave behind.

use std::time::Duration;

use requeue::{Backoff, Failure, Keyed, Queue, QueueBuilder, RunContext, ThreadPool};

use crate::{HOUR, KEYS, LITTLE, SPARE, leaves_under};

/// Enough keys that a few dozen bytes for each are over `SPARE`.
const MANY: u32 = KEYS / 2;

fn prompt<K: std::hash::Hash + Eq + Clone + Send + Sync + 'static>() -> QueueBuilder<K> {
    Queue::builder().backoff(Backoff::constant(Duration::ZERO))
}

fn service(
    queue: &Queue<u32>,
    handler: fn(&u32, &RunContext<u32>) -> Result<(), Failure>,
) -> ThreadPool<u32> {
    ThreadPool::builder(queue).workers(1).max_retries(1).spawn(handler).unwrap()
}

fn refuse(_: &u32, _: &RunContext<u32>) -> Result<(), Failure> {
    Err(Failure::permanent("no".repeat(50)))
}

#[test]
fn the_list_of_failed_keys_stops_growing_at_ten_thousand() {
    leaves_under(SPARE, Queue::builder(), |queue, meter| {
        let _pool = service(queue, refuse);
        let [full, later] = [0..10_000, 10_000..30_000].map(|keys| {
            queue.add_all(keys).unwrap();
            queue.wait_idle().unwrap();
            meter.growth()
        });
        assert!(full > 5 * SPARE && later < full + SPARE, "{full} bytes, and then {later}");
        assert!(queue.take_failed().iter().map(|failed| failed.key).eq(20_000..30_000));
    });
}

#[test]
fn a_short_list_or_none_keeps_nothing_of_the_keys_that_fell_off() {
    for kept in [0, 10] {
        leaves_under(LITTLE, Queue::builder().keep_failed(kept).capacity(8), |queue, _| {
            let pool = service(queue, refuse);
            queue.add_all(0..MANY / 5).unwrap();
            assert_eq!(pool.shutdown().unwrap().failed.len(), kept);
        });
    }
}

#[test]
fn failed_keys_that_are_added_again_leave_nothing_on_the_list() {
    leaves_under(SPARE, Queue::builder(), |queue, meter| {
        let _pool = service(queue, refuse);
        queue.add_all(0..10_000).unwrap();
        queue.wait_idle().unwrap();
        assert!(meter.growth() > 5 * SPARE);
        queue.pause();
        queue.add_all(0..10_000).unwrap();
        (0..10_000).for_each(|key| assert!(queue.remove(&key)));
    });
}

#[test]
fn keys_that_use_up_their_retries_leave_no_state_and_no_group() {
    leaves_under(SPARE, prompt().keep_failed(0).fair_by(|key| *key), |queue, _| {
        queue.add_all(0..MANY).unwrap();
        let pool = service(queue, |_, _| Err("no".into()));
        queue.wait_idle().unwrap();
        assert_eq!(pool.shutdown().unwrap().stats.given_up, u64::from(MANY));
    });
}

#[test]
fn periodic_keys_leave_nothing_however_they_end() {
    leaves_under(SPARE, Queue::builder().keep_failed(0), |queue, meter| {
        let _pool = service(queue, |key, ctx| {
            match (ctx.queue().stats().started <= u64::from(MANY), key % 2) {
                (true, 0) => ctx.repeat_every(HOUR),
                (true, _) => ctx.requeue_after(HOUR),
                (false, 0) => return refuse(key, ctx),
                (false, _) => {}
            }
            Ok(())
        });
        queue.add_all(0..MANY).unwrap();
        queue.wait_settled().unwrap();
        assert!(meter.growth() > 5 * SPARE);
        (0..MANY).step_by(3).for_each(|key| assert!(queue.remove(&key)));
        meter.clock.advance(HOUR);
        queue.wait_idle().unwrap();
    });
}

#[test]
fn a_periodic_key_that_is_given_up_again_and_again_gathers_nothing() {
    leaves_under(LITTLE, Queue::builder().keep_failed(usize::MAX), |queue, meter| {
        let pool = ThreadPool::builder(queue).workers(1).max_retries(0).spawn(|_: &u32, ctx| {
            ctx.repeat_every(HOUR);
            Err("no".repeat(500).into())
        });
        queue.add(0).unwrap();
        for _ in 0..200 {
            queue.wait_settled().unwrap();
            meter.clock.advance(HOUR);
        }
        queue.wait_settled().unwrap();
        assert_eq!(pool.unwrap().shutdown().unwrap().stats.given_up, 201);
    });
}

#[test]
fn halves_leave_no_mark_and_no_count_for_their_groups() {
    leaves_under(SPARE, Queue::builder().keep_failed(0).fair_by(|key| key / 2), |queue, _| {
        queue.add_all(0..KEYS).unwrap();
        let pool = ThreadPool::builder(queue).workers(1).until_idle().allow_failures();
        let report = pool.batches(2).per_group().run(|_, _| Err(Failure::permanent("no")));
        assert_eq!(report.unwrap().stats.given_up, u64::from(KEYS));
    });
}

#[test]
fn what_is_added_during_runs_leaves_nothing_under_merge_with() {
    let builder = prompt::<Keyed<u32, u32>>().merge_with(|older, newer| older.value += newer.value);
    leaves_under(SPARE, builder, |queue, _| {
        let add_each = || queue.add_all((0..MANY).map(|key| Keyed::new(key, 1))).unwrap();
        add_each();
        let tasks: Vec<_> = std::iter::from_fn(|| queue.try_take().ok()).collect();
        add_each();
        tasks.into_iter().for_each(|task| task.retry());
        for _ in 0..MANY {
            let task = queue.try_take().unwrap();
            assert_eq!(task.key().value, 2);
            task.done();
        }
    });
}

#[test]
fn the_common_ways_of_waiting_take_little_for_each_key() {
    type Wait = fn(&Queue<u32>, u32);
    let fail: Wait = |queue, key| {
        queue.add(key).unwrap();
        queue.try_take().unwrap().retry();
    };
    let be_busy: Wait = |queue, key| {
        queue.add(key).unwrap();
        queue.try_take().unwrap().retry_after(HOUR);
    };
    let ways: [(QueueBuilder<u32>, Wait, usize); 4] = [
        (Queue::builder(), |queue, key| _ = queue.add_after(key, HOUR).unwrap(), 90),
        (Queue::builder().debounce(HOUR, HOUR), |queue, key| _ = queue.add(key).unwrap(), 110),
        (Queue::builder(), fail, 150),
        (Queue::builder(), be_busy, 150),
    ];
    for (builder, wait, bytes) in ways {
        leaves_under(bytes * MANY as usize, builder, |queue, _| {
            (0..MANY).for_each(|key| wait(queue, key))
        });
    }
}
