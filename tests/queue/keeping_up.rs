//! Time keeps up under any load: callers that make timed work also retire it.
//!
//! In these tests the clock's own thread gets no time at all, which is the worst that a load can do.

use std::hash::{Hash, Hasher};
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
    first: Queue<OnDrop>,
    release: StopToken,
    advances: Vec<JoinHandle<()>>,
    _watchdog: Watchdog,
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
        K: Hash + Eq + Clone + Send + Sync + 'static,
    {
        builder.manual_clock(&self.clock).build().unwrap()
    }

    /// The first queue's sweep drops a key, and that blocks.
    fn advance(&mut self, by: Duration) {
        let (inside, clock) = (StopToken::new(), self.clock.clone());
        let (entered, release) = (inside.clone(), self.release.clone());
        let player = thread::current().id();
        let block = move || {
            if thread::current().id() != player {
                entered.stop();
                release.wait();
            }
        };
        self.first.add(OnDrop(self.advances.len() as u32, Some(Arc::new(block)))).unwrap();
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
fn takers_end_delays_although_nobody_adds() {
    let mut clock = StuckClock::new();
    let queue = clock.build(Queue::builder());
    queue.add_all(1..FLOOD).unwrap();
    queue.add_with(0, after(1).priority(9)).unwrap();
    clock.advance(ms(1));
    let tasks = Vec::from_iter((0..2 * LAG).map(|_| queue.try_take().unwrap()));
    assert!(tasks.iter().any(|task| *task.key() == 0));
    tasks.into_iter().for_each(|task| task.done());
}

#[test]
fn an_empty_group_whose_pause_is_over_has_no_streak_even_before_the_sweep() {
    let mut clock = StuckClock::new();
    let queue =
        clock.build(Queue::builder().fair_by(|_: &u32| ()).backoff(Backoff::constant(ms(5))));
    queue.add(1).unwrap();
    queue.try_take().unwrap().retry_group();
    queue.remove(&1);
    clock.advance(ms(5));
    queue.add_all([2, 3]).unwrap();
    let together = [(); 2].map(|()| queue.try_take().unwrap());
    assert_eq!(together.each_ref().map(|task| *task.key()), [2, 3]);
}

/// A queue whose keys from 1 to `FLOOD` are overdue, and stay so for as long as the clock lives.
fn with_overdue_timers() -> (StuckClock, Queue<u32>) {
    let mut clock = StuckClock::new();
    let queue = clock.build(Queue::builder());
    queue.add_all_with(1..=FLOOD, after(1)).unwrap();
    clock.advance(ms(1));
    (clock, queue)
}

#[test]
fn merges_of_a_hot_key_let_timers_come_due() {
    let (_clock, queue) = with_overdue_timers();
    assert_eq!(queue.stats().ready, 0);
    (0..FLOOD as usize / 4 + 2 * LAG).for_each(|_| _ = queue.add_ref(&0).unwrap());
    assert_eq!(queue.stats().delayed, 0);
}

#[test]
fn a_caller_does_only_its_share_however_many_calls_came_before() {
    let (_clock, queue) = with_overdue_timers();
    (0..LAG).for_each(|_| _ = queue.add_after(0, HOUR).unwrap());
    assert!((1..=8 * LAG).contains(&queue.stats().ready));
}

#[test]
fn a_plain_add_is_ready_at_once_however_many_timers_are_overdue() {
    let (_clock, queue) = with_overdue_timers();
    queue.add(0).unwrap();
    assert_eq!(queue.try_take().unwrap().key(), &0);
}

#[test]
fn a_pause_and_a_streak_of_a_group_without_keys_are_over_before_the_sweep() {
    let mut clock = StuckClock::new();
    let builder = Queue::builder().manual_clock(&clock.clock).backoff(Backoff::constant(ms(1)));
    let (queue, groups) = builder.build_grouped(|key: &u32| *key).unwrap();
    queue.add(0).unwrap();
    queue.try_take().unwrap().retry_group();
    assert!(queue.remove(&0));
    assert_eq!((groups.stats(&0).paused, groups.stats(&0).failures), (true, 1));
    clock.advance(ms(1));
    assert_eq!((groups.stats(&0).paused, groups.stats(&0).failures), (false, 0));
}

/// Adds in a destructor leave their share to the next caller, which here is on its way to sleep.
#[test]
fn a_taker_stays_awake_if_its_own_share_makes_a_key_ready() {
    let mut clock = StuckClock::new();
    let queue = clock.build(Queue::builder());
    queue.add_after(OnDrop(0, None), ms(1)).unwrap();
    clock.advance(ms(1));
    let handle = queue.clone();
    let add = move || (0..LAG).for_each(|_| _ = handle.add_after(OnDrop(1, None), HOUR).unwrap());
    queue.add_after(OnDrop(0, Some(Arc::new(add))), HOUR).unwrap();
    assert_eq!(queue.take().unwrap().key().0, 0);
}

/// A number that runs a closure when it is dropped.
#[derive(Clone)]
struct OnDrop(u32, Option<Arc<dyn Fn() + Send + Sync>>);

impl PartialEq for OnDrop {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for OnDrop {}

impl Hash for OnDrop {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.1.iter().for_each(|act| act());
    }
}

/// Leaves so many keys in their cooldown. They do `act` when they are swept.
fn cooling(clock: &ManualClock, keys: u32, act: fn(&Queue<OnDrop>)) -> Queue<OnDrop> {
    let queue = Queue::builder().manual_clock(clock).cooldown(ms(1)).build().unwrap();
    let (handle, is_armed) = (queue.clone(), StopToken::new());
    let armed = is_armed.clone();
    let act: Arc<dyn Fn() + Send + Sync> = Arc::new(move || {
        if armed.is_stopped() {
            act(&handle)
        }
    });
    for key in 0..keys {
        queue.add(OnDrop(key, Some(Arc::clone(&act)))).unwrap();
        queue.try_take().unwrap().done();
    }
    is_armed.stop();
    queue
}

#[test]
fn the_sweep_does_not_wait_for_the_timers() {
    static DELAYED: AtomicUsize = AtomicUsize::new(0);
    let clock = ManualClock::new();
    let queue = cooling(&clock, 1, |queue| DELAYED.store(queue.stats().delayed, SeqCst));
    queue.add_all_with((1..=FLOOD).map(|key| OnDrop(key, None)), after(1)).unwrap();
    clock.advance(HOUR);
    assert_eq!(DELAYED.load(SeqCst), FLOOD as usize - 256);
}

#[test]
fn an_advance_goes_on_until_both_the_timers_and_the_sweep_are_done() {
    let clock = ManualClock::new();
    let queue = cooling(&clock, 1000, |_| {});
    queue.add_all_with((1000..2000).map(|key| OnDrop(key, None)), after(1)).unwrap();
    clock.advance(HOUR);
    assert_eq!(queue.stats().ready, 1000);
}

#[test]
fn an_add_in_the_destructor_of_a_swept_key_sweeps_no_further_key() {
    static DEPTH: AtomicUsize = AtomicUsize::new(0);
    static DEEPEST: AtomicUsize = AtomicUsize::new(0);
    let clock = ManualClock::new();
    let queue = cooling(&clock, 2000, |queue| {
        DEEPEST.fetch_max(DEPTH.fetch_add(1, SeqCst) + 1, SeqCst);
        queue.add(OnDrop(FLOOD, None)).unwrap();
        DEPTH.fetch_sub(1, SeqCst);
    });
    clock.advance(HOUR);
    assert_eq!((DEEPEST.load(SeqCst), queue.stats().merged), (1, 1999));
}
