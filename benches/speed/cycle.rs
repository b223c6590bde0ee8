//! The time a key takes on one thread, and what each control adds to it.

use std::hash::BuildHasher;
use std::time::Duration;

use requeue::prometheus::Collector;
use requeue::{AddOptions, GroupLimits, Queue, QueueBuilder, Rate};

use crate::measure::{as_fast, as_long, compare, race, time_each};
use crate::textbook::{Textbook, TextbookWithAhash};

const BATCH: u64 = 1024;
const BATCHES: u64 = 512;

/// Fills and empties a queue, over and over, on one thread.
fn cycle_of(add: impl Fn(u64), take_and_finish: impl Fn() -> u64) -> f64 {
    time_each(BATCH * BATCHES, || {
        for _ in 0..BATCHES {
            (0..BATCH).for_each(&add);
            let sum: u64 = (0..BATCH).map(|_| take_and_finish()).sum();
            assert_eq!(sum, BATCH * (BATCH - 1) / 2);
        }
    })
}

pub fn take_and_finish(queue: &Queue<u64>) -> u64 {
    let task = queue.take().unwrap();
    let key = *task.key();
    task.done();
    key
}

fn our_cycle(queue: &Queue<u64>) -> f64 {
    cycle_of(|key| _ = queue.add(key).unwrap(), || take_and_finish(queue))
}

fn plain_cycle() -> f64 {
    our_cycle(&Queue::new())
}

fn built(builder: QueueBuilder<u64>) -> f64 {
    our_cycle(&builder.build().unwrap())
}

fn unreached_rate() -> Rate {
    Rate::new(u32::MAX, Duration::from_secs(1)).burst(u32::MAX)
}

pub fn groups() {
    let grouped = || Queue::builder().fair_by(|key| key % 100);
    let limit = GroupLimits::new().max_running(8);
    let [plain, fair, limited, paced] = race([
        &plain_cycle,
        &|| built(grouped()),
        &|| built(grouped().group_limits(limit)),
        &|| built(grouped().group_limits(limit.rate(unreached_rate()))),
    ]);
    as_long("cycle, 100 groups", fair, ("plain", plain));
    as_long("cycle, 100 groups with a limit", limited, ("plain", plain));
    as_long("cycle, 100 groups with a limit and a rate", paced, ("plain", plain));
}

/// The cycle's keys are one group, and a million others wait in a thousand more.
pub fn held_back() {
    let backlog = |is_paused: bool| {
        let group = |&key: &u64| if key < BATCH { 0 } else { 1 + key % 1000 };
        let (queue, groups) = Queue::builder().build_grouped(group).unwrap();
        let mut options = AddOptions::new();
        if is_paused {
            (1..=1000).for_each(|group| groups.pause(&group));
        } else {
            options = options.after(Duration::from_secs(3600));
        }
        assert_eq!(queue.add_all_with(BATCH..BATCH + 1_000_000, options), Ok(1_000_000));
        queue
    };
    let (paused, delayed) = (backlog(true), backlog(false));
    let [paused, delayed] = race([&|| our_cycle(&paused), &|| our_cycle(&delayed)]);
    as_long("cycle, beside 1M paused keys", paused, ("1M delayed", delayed));
}

pub fn cycle() {
    fn textbook<S: BuildHasher + Default>(queue: Textbook<u64, S>) -> f64 {
        let take_and_finish = || queue.take().inspect(|&key| queue.done(key)).unwrap();
        cycle_of(|key| queue.add(&key), take_and_finish)
    }
    let [ours, textbook, with_ahash] =
        race([&plain_cycle, &|| textbook(Textbook::<u64>::default()), &|| {
            textbook(TextbookWithAhash::default())
        }]);
    as_fast("cycle", ours, ("textbook", textbook));
    as_fast("cycle", ours, ("with ahash", with_ahash));
}

pub fn watched() {
    let watched = || {
        let (queue, collector) = (Queue::new(), Collector::new());
        collector.watch(&queue);
        our_cycle(&queue)
    };
    let [watched, plain] = race([&watched, &plain_cycle]);
    let more = watched.time - plain.time;
    compare("cycle, watched", watched, ("plain", plain), &format!("{more:.0} ns more"));
}

/// What each scheduling control adds to the cycle, in use and after use.
pub fn controls() {
    let with_priorities = |queue: &Queue<u64>| {
        let options = |key| AddOptions::new().priority(key as i32 % 4);
        cycle_of(|key| _ = queue.add_with(key, options(key)).unwrap(), || take_and_finish(queue))
    };
    let tracked = || {
        let queue = Queue::new();
        cycle_of(|key| _ = queue.add_tracked(key, AddOptions::new()), || take_and_finish(&queue))
    };
    let controls: [(&str, &dyn Fn() -> f64); 9] = [
        ("priorities no longer used", &|| {
            let queue = Queue::new();
            with_priorities(&queue);
            our_cycle(&queue)
        }),
        ("a capacity", &|| built(Queue::builder().capacity(BATCH as usize))),
        ("serving the oldest", &|| built(Queue::builder().serve_oldest_every(8))),
        ("4 priorities", &|| with_priorities(&Queue::new())),
        ("a run rate", &|| built(Queue::builder().run_rate(unreached_rate()))),
        ("strict backoff", &|| built(Queue::builder().strict_backoff())),
        ("a cooldown", &|| built(Queue::builder().cooldown(Duration::from_nanos(1)))),
        ("timed waits", &|| built(Queue::builder().time_waits())),
        ("a ticket for each add", &tracked),
    ];
    for (name, control) in controls {
        let [ours, plain] = race([control, &plain_cycle]);
        as_long(&format!("cycle, {name}"), ours, ("plain", plain));
    }
}
