//! The time a key takes on several threads.

use std::fmt::Debug;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use requeue::{Backoff, Queue, ThreadPool};

use crate::measure::{Figure, as_fast, race, report, time_threads};
use crate::textbook::{Textbook, TextbookWithAhash};
use crate::work::Work;

const KEYS: u64 = 1 << 19;

/// Times a pool from its start until it is joined, and checks that it ran every key.
fn counted(keys: u64, pool: impl FnOnce(&'static AtomicU64)) -> Figure {
    /// On a cache line of its own, whichever pool counts.
    #[repr(align(128))]
    struct Count(AtomicU64);
    static COUNT: Count = Count(AtomicU64::new(0));

    let time = time_threads(keys, || pool(&COUNT.0));
    assert_eq!(COUNT.0.swap(0, Relaxed), keys);
    time
}

fn tick(count: &AtomicU64) {
    count.fetch_add(1, Relaxed);
}

/// A key of the grid.
trait Key: Hash + Eq + Clone + Default + Debug + Send + Sync + 'static {
    /// What the handler computes with.
    fn seed(&self) -> u64;
}

impl Key for u64 {
    fn seed(&self) -> u64 {
        *self
    }
}

impl Key for Arc<str> {
    fn seed(&self) -> u64 {
        self.len() as u64
    }
}

fn numbers(count: u64) -> Vec<u64> {
    (0..count).collect()
}

fn names(count: u64) -> Vec<Arc<str>> {
    (0..count).map(|n| name(n).into()).collect()
}

fn our_pool<K: Key>(workers: usize, keys: &[K], work: Work) -> Figure {
    counted(keys.len() as u64, |count| {
        let queue = Queue::new();
        let handler = move |key: &K, _: &_| {
            work.on(key.seed());
            tick(count);
            Ok(())
        };
        let pool = ThreadPool::builder(&queue).workers(workers).spawn(handler).unwrap();
        for key in keys {
            queue.add(key.clone()).unwrap();
        }
        assert!(pool.finish().unwrap().is_complete());
    })
}

/// Runs `produce` while so many threads `work`.
pub fn beside<T>(workers: usize, work: impl Fn() + Sync, produce: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        for _ in 0..workers {
            scope.spawn(&work);
        }
        produce()
    })
}

fn threadpool<K: Key>(workers: usize, keys: &[K], work: Work) -> Figure {
    counted(keys.len() as u64, |count| {
        let pool = threadpool::ThreadPool::new(workers);
        for key in keys {
            let key = key.clone();
            pool.execute(move || {
                work.on(key.seed());
                tick(count);
            });
        }
        pool.join();
    })
}

fn textbook<K: Key, S: BuildHasher + Default + Send>(
    queue: Textbook<K, S>,
    workers: usize,
    keys: &[K],
    work: Work,
) -> Figure {
    counted(keys.len() as u64, |count| {
        let handler = |key: &K| {
            work.on(key.seed());
            tick(count);
        };
        let produce = || {
            keys.iter().for_each(|key| queue.add(key));
            queue.close();
        };
        beside(workers, || queue.work(handler), produce);
    })
}

pub fn grid() {
    grid_of("grid", &numbers(KEYS));
}

pub fn grid_of_strings() {
    grid_of("string grid", &names(KEYS));
}

/// The pool for each size of handler, with few workers and with many.
fn grid_of<K: Key>(title: &str, keys: &[K]) {
    for workers in [2, 16] {
        for micros in [0.0, 0.5, 2.0, 10.0] {
            // Fewer keys for the slow handlers keep a round under half a second.
            let (work, keys) =
                (Work::of(micros), if micros < 10.0 { keys } else { &keys[..keys.len() / 8] });
            let [ours, textbook, with_ahash, threadpool] = race([
                &|| our_pool(workers, keys, work),
                &|| textbook(Textbook::<K>::default(), workers, keys, work),
                &|| textbook(TextbookWithAhash::default(), workers, keys, work),
                &|| threadpool(workers, keys, work),
            ]);
            let name = &format!("{title}, {micros} µs on {workers} workers");
            as_fast(name, ours, ("textbook", textbook));
            as_fast(name, ours, ("with ahash", with_ahash));
            as_fast(name, ours, ("threadpool", threadpool));
        }
    }
}

/// What it costs to pass keys to threads with no table and no lock.
pub fn floor() {
    let rayon = |count| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
        pool.in_place_scope(|scope| (0..KEYS).for_each(|_| scope.spawn(move |_| tick(count))));
    };
    let channel = |count| {
        let (sender, keys) = crossbeam_channel::unbounded();
        let produce = move || (0..KEYS).try_for_each(|key| sender.send(key)).unwrap();
        beside(2, || keys.iter().for_each(|_| tick(count)), produce);
    };
    let keys = numbers(KEYS);
    let [ours, rayon, channel] =
        race([&|| our_pool(2, &keys, Work::NONE), &|| counted(KEYS, rayon), &|| {
            counted(KEYS, channel)
        }]);
    as_fast("floor", ours, ("rayon", rayon));
    as_fast("floor", ours, ("channel", channel));
}

/// The handler counts each key, as the rival's does.
pub fn batches() {
    let keys = numbers(KEYS);
    for micros in [0.0, 0.5] {
        let work = Work::of(micros);
        let ours = |count| {
            let queue = Queue::new();
            let pool = ThreadPool::builder(&queue).workers(2).batches(256).spawn(move |keys, _| {
                keys.iter().map(|&key| work.on(key)).for_each(|()| tick(count));
                Ok(())
            });
            queue.add_all(0..KEYS).unwrap();
            assert!(pool.unwrap().finish().unwrap().is_complete());
        };
        let [ours, threadpool] = race([&|| counted(KEYS, ours), &|| threadpool(2, &keys, work)]);
        as_fast(&format!("batches, {micros} µs"), ours, ("threadpool", threadpool));
    }
}

fn name(n: u64) -> String {
    let name = format!("namespace-{:02}/object-{n:06}", n % 50);
    assert_eq!(name.len(), 26);
    name
}

/// Each failure is logged as a warning.
pub fn string_keys() {
    let keys = names(KEYS);
    let failing = keys.iter().filter(|key| key.ends_with('0')).count() as u64;
    let ours = |count| {
        let queue = Queue::builder().backoff(Backoff::constant(Duration::ZERO)).build().unwrap();
        let pool = ThreadPool::builder(&queue).workers(2).spawn(move |key: &Arc<str>, ctx| {
            if key.ends_with('0') && ctx.retries() == 0 {
                return Err("not yet".into());
            }
            tick(count);
            Ok(())
        });
        keys.iter().for_each(|key| _ = queue.add(Arc::clone(key)).unwrap());
        assert_eq!(pool.unwrap().finish().unwrap().stats.retried, failing);
    };
    let [ours] = race([&|| counted(KEYS, ours)]);
    report("string keys", ours);
}

pub fn storm() {
    const ADDS_EACH: usize = 500_000;
    let keys: Vec<String> = (0..10_000).map(name).collect();
    let work = |_: &String| thread::sleep(Duration::from_micros(100));
    let produce = |add: &(dyn Fn(&str) + Sync)| {
        let producer = || {
            let mut random = fastrand::Rng::new();
            (0..ADDS_EACH).for_each(|_| add(&keys[random.usize(..keys.len())]));
        };
        time_threads(2 * ADDS_EACH as u64, || beside(2, producer, || ()))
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
    as_fast("storm", ours, ("textbook", textbook));
}

pub fn real_work() {
    let work = Work::of(20.0);
    let cores = thread::available_parallelism().unwrap().get();
    let share = 15_000;
    let keys = numbers(share * cores as u64);
    let plain_threads = |count| {
        let thread = || (0..share).map(|key| work.on(key)).for_each(|()| tick(count));
        beside(cores, thread, || ());
    };
    let [ours, plain] =
        race([&|| our_pool(cores, &keys, work), &|| counted(keys.len() as u64, plain_threads)]);
    as_fast("real work", ours, ("plain threads", plain));
}
