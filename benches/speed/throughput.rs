//! The time a key takes.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use requeue::prometheus::Collector;
use requeue::{AddOptions, Queue, QueueBuilder, Rate, ThreadPool};

use crate::measure::{as_fast, as_long, compare, race, time_each};
use crate::textbook::Textbook;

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

pub fn cycle() {
    let textbook = || {
        let queue = Textbook::default();
        let take_and_finish = || queue.take().inspect(|&key| queue.done(key)).unwrap();
        cycle_of(|key| queue.add(&key), take_and_finish)
    };
    let [ours, textbook] = race([&plain_cycle, &textbook]);
    as_fast("cycle", ours, ("textbook", textbook), Some(1.5));
}

pub fn watched() {
    let watched = || {
        let (queue, collector) = (Queue::new(), Collector::new());
        collector.watch(&queue);
        our_cycle(&queue)
    };
    let [watched, plain] = race([&watched, &plain_cycle]);
    let more = watched - plain;
    let target = Some(("≤ 150 ns".to_owned(), more <= 150.0));
    compare("cycle, watched", watched, ("plain", plain), &format!("{more:.0} ns more"), target);
}

/// What each scheduling control adds to the cycle, in use and after use.
pub fn controls() {
    let built = |builder: QueueBuilder<u64>| our_cycle(&builder.build().unwrap());
    let with_priorities = |queue: &Queue<u64>| {
        let options = |key| AddOptions::new().priority(key as i32 % 4);
        cycle_of(|key| _ = queue.add_with(key, options(key)).unwrap(), || take_and_finish(queue))
    };
    let unreached = Rate::new(u32::MAX, Duration::from_secs(1)).burst(u32::MAX);
    let controls: [(&str, &dyn Fn() -> f64); 6] = [
        ("priorities no longer used", &|| {
            let queue = Queue::new();
            with_priorities(&queue);
            our_cycle(&queue)
        }),
        ("a capacity", &|| built(Queue::builder().capacity(BATCH as usize))),
        ("serving the oldest", &|| built(Queue::builder().serve_oldest_every(8))),
        ("4 priorities", &|| with_priorities(&Queue::new())),
        ("a run rate", &|| built(Queue::builder().run_rate(unreached))),
        ("100 groups", &|| built(Queue::builder().fair_by(|key| key % 100))),
    ];
    for (name, control) in controls {
        let [ours, plain] = race([control, &plain_cycle]);
        as_long(&format!("cycle, {name}"), ours, ("plain", plain), None);
    }
}

/// Times a pool from its start until it is joined, and checks that it ran every key.
fn counted(keys: u64, pool: impl FnOnce(&'static AtomicU64)) -> f64 {
    /// On a cache line of its own, whichever pool counts.
    #[repr(align(128))]
    struct Count(AtomicU64);
    static COUNT: Count = Count(AtomicU64::new(0));

    let time = time_each(keys, || pool(&COUNT.0));
    assert_eq!(COUNT.0.swap(0, Relaxed), keys);
    time
}

fn tick(count: &AtomicU64) {
    count.fetch_add(1, Relaxed);
}

fn our_pool(workers: usize, keys: u64, work: impl Fn(u64) + Send + Sync + 'static) -> f64 {
    counted(keys, |count| {
        let queue = Queue::new();
        let handler = move |key: &u64, _: &_| {
            work(*key);
            tick(count);
            Ok(())
        };
        let pool = ThreadPool::builder(&queue).workers(workers).spawn(handler).unwrap();
        for key in 0..keys {
            queue.add(key).unwrap();
        }
        assert!(pool.finish().unwrap().is_complete());
    })
}

/// Runs `produce` while so many threads `work`.
fn beside<T>(workers: usize, work: impl Fn() + Sync, produce: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        for _ in 0..workers {
            scope.spawn(&work);
        }
        produce()
    })
}

pub fn pool_of_2() {
    pool(2, 1.0, Some(2.0));
}

pub fn pool_of_16() {
    pool(16, 1.5, None);
}

fn pool(workers: usize, against_pools: f64, against_textbook: Option<f64>) {
    const KEYS: u64 = 1 << 19;
    let threadpool = |count| {
        let pool = threadpool::ThreadPool::new(workers);
        (0..KEYS).for_each(|_| pool.execute(move || tick(count)));
        pool.join();
    };
    let rayon = |count| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(workers).build().unwrap();
        pool.in_place_scope(|scope| (0..KEYS).for_each(|_| scope.spawn(move |_| tick(count))));
    };
    let textbook = |count| {
        let queue = Textbook::default();
        let produce = || {
            (0..KEYS).for_each(|key| queue.add(&key));
            queue.close();
        };
        beside(workers, || queue.work(|_| tick(count)), produce);
    };
    let channel = |count| {
        let (sender, keys) = crossbeam_channel::unbounded();
        let produce = move || (0..KEYS).try_for_each(|key| sender.send(key)).unwrap();
        beside(workers, || keys.iter().for_each(|_| tick(count)), produce);
    };
    let [ours, threadpool, rayon, textbook, channel] = race([
        &|| our_pool(workers, KEYS, |_| ()),
        &|| counted(KEYS, threadpool),
        &|| counted(KEYS, rayon),
        &|| counted(KEYS, textbook),
        &|| counted(KEYS, channel),
    ]);
    let name = &format!("pool, {workers} workers");
    let mut pools = [("threadpool", threadpool), ("rayon", rayon)];
    pools.sort_by(|a, b| a.1.total_cmp(&b.1));
    as_fast(name, ours, pools[0], Some(against_pools));
    as_fast(name, ours, pools[1], None);
    as_fast(name, ours, ("textbook", textbook), against_textbook);
    as_fast(name, ours, ("channel", channel), None);
}

pub fn storm() {
    const ADDS_EACH: usize = 500_000;
    let keys: Vec<String> =
        (0..10_000).map(|n| format!("namespace-{:02}/object-{n:06}", n % 50)).collect();
    assert_eq!(keys[0].len(), 26);
    let work = |_: &String| thread::sleep(Duration::from_micros(100));
    let produce = |add: &(dyn Fn(&str) + Sync)| {
        let producer = || {
            let mut random = fastrand::Rng::new();
            (0..ADDS_EACH).for_each(|_| add(&keys[random.usize(..keys.len())]));
        };
        time_each(2 * ADDS_EACH as u64, || beside(2, producer, || ()))
    };
    let ours = || {
        let queue = Queue::<String>::new();
        let handler = move |key: &String, _: &_| {
            work(key);
            Ok(())
        };
        let pool = ThreadPool::builder(&queue).workers(2).spawn(handler).unwrap();
        let time = produce(&|key| _ = queue.add_ref(key).unwrap());
        let stats = pool.shutdown_now().unwrap().stats;
        assert_eq!(stats.added + stats.merged, 2 * ADDS_EACH as u64);
        assert!(stats.succeeded > 0);
        time
    };
    let textbook = || {
        let queue = Textbook::<String>::default();
        let produce = || {
            let time = produce(&|key| queue.add(key));
            queue.abandon();
            time
        };
        beside(2, || queue.work(work), produce)
    };
    let [ours, textbook] = race([&ours, &textbook]);
    as_fast("storm", ours, ("textbook", textbook), Some(1.5));
}

pub fn real_work() {
    fn churn(key: u64, steps: u64) {
        black_box((0..steps).fold(key, |x, _| (x ^ (x >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    }
    let [step] = race([&|| time_each(1 << 22, || churn(black_box(1), black_box(1 << 22)))]);
    let steps = (20_000.0 / step) as u64;
    let cores = thread::available_parallelism().unwrap().get();
    let share = 15_000;
    let keys = share * cores as u64;
    let plain_threads = |count| {
        let thread = || (0..share).map(|key| churn(key, steps)).for_each(|()| tick(count));
        beside(cores, thread, || ());
    };
    let [ours, plain] = race([&|| our_pool(cores, keys, move |key| churn(key, steps)), &|| {
        counted(keys, plain_threads)
    }]);
    as_fast("real work", ours, ("plain threads", plain), Some(0.95));
}
