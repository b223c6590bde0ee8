//! Memory follows the keys held now. The allocator counts for the whole process, so these tests
//! have a binary of their own and take turns.

#[path = "../support/watchdog.rs"]
mod watchdog;

mod allocations;
mod bursts;
mod failures;
mod lapsing;

use std::alloc::System;
use std::hash::Hash;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use cap::Cap;
use parking_lot::Mutex;
use requeue::{AddOptions, ManualClock, Queue, QueueBuilder, StopToken, ThreadPool};

use watchdog::Watchdog;

#[global_allocator]
static ALLOCATOR: Cap<System> = Cap::new(System, usize::MAX);

const KEYS: u32 = 50_000;
/// Room for a small queue, and for the test harness.
const LITTLE: usize = 40 << 10;
/// Room for the spare capacity that a queue keeps after a burst of any size.
const SPARE: usize = 300 << 10;
const HOUR: Duration = Duration::from_secs(3600);

struct Meter {
    baseline: usize,
    clock: ManualClock,
}

impl Meter {
    fn growth(&self) -> usize {
        ALLOCATOR.allocated().saturating_sub(self.baseline)
    }

    #[track_caller]
    fn assert_under(&self, limit: usize) {
        assert!(self.growth() < limit, "{} bytes are left", self.growth());
    }
}

/// Checks how many bytes `work` leaves allocated while its queue is still alive.
#[track_caller]
fn leaves_under<K: Hash + Eq + Clone + Send + Sync + 'static>(
    limit: usize,
    builder: QueueBuilder<K>,
    work: impl FnOnce(&Queue<K>, &Meter),
) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let _watchdog = Watchdog::start();
    let clock = ManualClock::new();
    let queue = builder.manual_clock(&clock).build().unwrap();
    let meter = Meter { baseline: ALLOCATOR.allocated(), clock };
    work(&queue, &meter);
    meter.assert_under(limit);
}

#[test]
fn keys_that_fail_once_and_then_succeed_leave_no_state() {
    leaves_under(SPARE, Queue::builder(), |queue, meter| {
        for key in 0..KEYS {
            queue.add(key).unwrap();
            queue.try_take().unwrap().retry();
        }
        assert!(meter.growth() > 5 * SPARE);
        meter.clock.advance(HOUR);
        (0..KEYS).for_each(|_| queue.try_take().unwrap().done());
    });
}

#[test]
fn empty_groups_and_priorities_cost_nothing_though_the_last_key_stays() {
    leaves_under(SPARE, Queue::builder().fair_by(|key| *key), |queue, _| {
        for key in 0..KEYS as i32 {
            let options = AddOptions::new().priority(-key / 2);
            queue.add_with(key, options).unwrap();
        }
        (1..KEYS).for_each(|_| queue.try_take().unwrap().done());
    });
}

#[test]
fn a_ready_key_takes_no_room_for_lingering_even_after_its_group_was_paused() {
    leaves_under(LITTLE, Queue::<u8>::builder(), |_, meter| {
        let builder = Queue::builder().manual_clock(&meter.clock);
        let (queue, groups) = builder.build_grouped(|_: &u32| ()).unwrap();
        groups.pause_for(&(), HOUR);
        queue.add_all(0..KEYS).unwrap();
        meter.clock.advance(HOUR);
        meter.assert_under(48 * KEYS as usize);
    });
}

#[test]
fn a_deadline_that_moves_leaves_nothing_behind() {
    let debounced = Queue::builder().debounce(HOUR, HOUR * 2);
    leaves_under(LITTLE, debounced, |queue, meter| {
        for step in 0..10_000 {
            queue.add_after("sooner", HOUR * (KEYS - step)).unwrap();
            queue.add("later").unwrap();
            meter.clock.advance(Duration::from_nanos(1));
        }
    });
}

#[test]
fn a_capacity_bounds_a_producer_that_outruns_its_handler() {
    leaves_under(LITTLE, Queue::builder().capacity(8), |queue, meter| {
        let peak = AtomicUsize::new(0);
        let pool = ThreadPool::builder(queue).workers(1).feed(|_| {
            for key in 0..200 {
                queue.add(vec![key; 2048])?;
            }
            Ok(())
        });
        let report = pool.run(|_: &Vec<u8>, ctx| {
            peak.fetch_max(meter.growth(), Relaxed);
            Ok(ctx.sleep(Duration::from_micros(100))?)
        });
        assert_eq!(report.unwrap().stats.succeeded, 200);
        assert!(peak.load(Relaxed) < 2 * LITTLE, "{peak:?} bytes at most");
    });
}

#[test]
fn a_lasting_token_and_clock_keep_nothing_of_pools_that_ended() {
    let token = StopToken::new();
    leaves_under(LITTLE, Queue::<u8>::builder(), |_, meter| {
        for _ in 0..300 {
            let queue = Queue::builder().name("q".repeat(1024));
            let queue = queue.manual_clock(&meter.clock).build().unwrap();
            let pool = ThreadPool::builder(&queue).workers(1).stop_on(&token);
            let report = pool.feed(|_| Ok(())).run(|_: &u8, _| Ok(()));
            assert!(report.unwrap().is_complete());
        }
    });
}

#[test]
fn a_lasting_queue_keeps_nothing_of_lingering_pools_that_ended() {
    leaves_under(LITTLE, Queue::<u8>::builder(), |queue, _| {
        for _ in 0..500 {
            let pool = ThreadPool::builder(queue).workers(1).until_idle().batches(2).linger(HOUR);
            assert!(pool.run(|_, _| Ok(())).unwrap().is_complete());
        }
    });
}

#[test]
fn every_feature_gives_its_memory_back_while_many_keys_stay() {
    let builder = Queue::builder().serve_oldest_every(2).debounce(HOUR, HOUR).fair_by(|key| *key);
    leaves_under(3 * SPARE, builder, |queue, meter| {
        requeue::prometheus::Collector::new().watch(queue);
        for key in 0..KEYS {
            queue.add(key).unwrap();
            queue.add_rate_limited(key).unwrap();
            queue.add_after(key, HOUR).unwrap();
        }
        meter.clock.advance(HOUR);
        (2000..KEYS).for_each(|_| queue.try_take().unwrap().done());
        (0..2000).for_each(|_| queue.try_take().unwrap().postpone(HOUR));
    });
}
