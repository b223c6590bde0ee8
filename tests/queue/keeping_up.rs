//! Time keeps up under any load: callers that make timed work also retire it.
//!
//! In these tests the clock's own thread gets no time at all, which is the worst that a load can do.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use requeue::{Backoff, GroupLimits, ManualClock, Queue, QueueBuilder, Rate, StopToken};

use crate::rig::{HOUR, after, ms, secs};
use crate::watchdog::Watchdog;

const FLOOD: u32 = 20_000;
/// How many calls may pass before one of them looks at the time.
const LAG: usize = 64;

/// A clock whose `advance` moves the time, and is then stuck before it gets to the queue under test.
struct StuckClock {
    clock: ManualClock,
    first: Queue<Arc<BlocksOnDrop>>,
    release: StopToken,
    advances: Vec<JoinHandle<()>>,
    _watchdog: Watchdog,
}

struct BlocksOnDrop {
    inside: StopToken,
    release: StopToken,
}

impl StuckClock {
    fn new() -> Self {
        let clock = ManualClock::new();
        let first = Queue::builder().manual_clock(&clock).cooldown(ms(1)).build().unwrap();
        let (release, _watchdog) = (StopToken::new(), Watchdog::start());
        Self { clock, first, release, advances: Vec::new(), _watchdog }
    }

    fn build<K>(&self, builder: QueueBuilder<K>) -> Queue<K>
    where
        K: std::hash::Hash + Eq + Clone + Send + Sync + 'static,
    {
        builder.manual_clock(&self.clock).build().unwrap()
    }

    /// The first queue's sweep drops a key, and that blocks.
    fn advance(&mut self, by: Duration) {
        let (inside, clock) = (StopToken::new(), self.clock.clone());
        let key = BlocksOnDrop { inside: inside.clone(), release: self.release.clone() };
        self.first.add(Arc::new(key)).unwrap();
        self.first.try_take().unwrap().done();
        self.advances.push(thread::spawn(move || clock.advance(by)));
        inside.wait();
    }
}

impl Drop for StuckClock {
    fn drop(&mut self) {
        self.release.stop();
        self.advances.drain(..).for_each(|advance| advance.join().unwrap());
    }
}

impl Drop for BlocksOnDrop {
    fn drop(&mut self) {
        self.inside.stop();
        self.release.wait();
    }
}

impl PartialEq for BlocksOnDrop {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for BlocksOnDrop {}

impl std::hash::Hash for BlocksOnDrop {
    fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
}

/// A number that counts how many of its kind exist.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Counted(u32, Arc<()>);

/// Runs rounds of distinct keys, a second apart. The keys or groups of a round must be gone by the end of the next.
fn memory_follows_the_last_round(builder: QueueBuilder<Counted>) {
    let (mut clock, count) = (StuckClock::new(), Arc::new(()));
    let queue = clock.build(builder);
    let alive = || Arc::strong_count(&count) - 1;
    for round in 0..4 {
        for key in round * FLOOD..(round + 1) * FLOOD {
            queue.add(Counted(key, Arc::clone(&count))).unwrap();
            queue.try_take().unwrap().done();
        }
        assert_eq!(alive(), FLOOD as usize, "in round {round}");
        clock.advance(secs(1));
    }
}

#[test]
fn callers_sweep_the_cooldowns_that_they_leave() {
    memory_follows_the_last_round(Queue::builder().cooldown(ms(1)));
}

#[test]
fn callers_sweep_the_groups_whose_tokens_they_spend() {
    let limits = GroupLimits::new().rate(Rate::new(1, ms(1)));
    memory_follows_the_last_round(Queue::builder().fair_by(Counted::clone).group_limits(limits));
}

#[test]
fn callers_sweep_the_groups_that_they_pause() {
    let (mut clock, count) = (StuckClock::new(), Arc::new(()));
    let builder = Queue::builder().manual_clock(&clock.clock);
    let (_queue, groups) = builder.build_grouped(Counted::clone).unwrap();
    for round in 0..4 {
        for group in round * FLOOD..(round + 1) * FLOOD {
            groups.pause_for(&Counted(group, Arc::clone(&count)), ms(1));
        }
        assert_eq!(Arc::strong_count(&count) - 1, FLOOD as usize, "in round {round}");
        clock.advance(secs(1));
    }
}

#[test]
fn an_urgent_timer_is_not_stuck_behind_a_flood_of_debounces_or_retries() {
    type Flood = fn(&Queue<u32>, std::ops::Range<u32>);
    let floods: [Flood; 3] = [
        |queue, keys| keys.for_each(|key| _ = queue.add(key).unwrap()),
        |queue, keys| _ = queue.add_all(keys).unwrap(),
        |queue, keys| keys.for_each(|key| _ = queue.add_rate_limited(key).unwrap()),
    ];
    for flood in floods {
        let mut clock = StuckClock::new();
        let queue =
            clock.build(Queue::builder().debounce(ms(1), ms(1)).backoff(Backoff::constant(ms(1))));
        flood(&queue, 1..FLOOD);
        queue.add_with(0, after(1).priority(9)).unwrap();
        clock.advance(ms(1));
        flood(&queue, FLOOD..FLOOD + FLOOD / 2);
        assert_eq!(queue.stats().ready, FLOOD as usize);
        assert_eq!(queue.try_take().unwrap().key(), &0);
    }
}

#[test]
fn merges_of_a_hot_key_let_timers_come_due() {
    let mut clock = StuckClock::new();
    let queue = clock.build(Queue::builder());
    queue.add_all_with(1..=FLOOD, after(1)).unwrap();
    clock.advance(ms(1));
    assert_eq!(queue.stats().ready, 0);
    (0..FLOOD as usize / 4 + 2 * LAG).for_each(|_| _ = queue.add_ref(&0).unwrap());
    assert_eq!(queue.stats().delayed, 0);
}

#[test]
fn the_sweep_does_not_wait_for_the_timers() {
    static DELAYED_AT_SWEEP: AtomicUsize = AtomicUsize::new(0);
    #[derive(Clone)]
    struct Watcher(u32, Option<Queue<Watcher>>);
    impl PartialEq for Watcher {
        fn eq(&self, other: &Self) -> bool {
            self.0 == other.0
        }
    }
    impl Eq for Watcher {}
    impl std::hash::Hash for Watcher {
        fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
            self.0.hash(state);
        }
    }
    impl Drop for Watcher {
        fn drop(&mut self) {
            self.1.iter().for_each(|queue| DELAYED_AT_SWEEP.store(queue.stats().delayed, SeqCst));
        }
    }

    let clock = ManualClock::new();
    let queue = Queue::builder().manual_clock(&clock).cooldown(ms(1)).build().unwrap();
    queue.add(Watcher(0, Some(queue.clone()))).unwrap();
    queue.try_take().unwrap().done();
    queue.add_all_with((1..=FLOOD).map(|key| Watcher(key, None)), after(1)).unwrap();
    DELAYED_AT_SWEEP.store(0, SeqCst);
    clock.advance(HOUR);
    assert!(DELAYED_AT_SWEEP.load(SeqCst) > FLOOD as usize - 1000);
}
