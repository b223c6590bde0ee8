//! The time a key takes on several threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use requeue::{Backoff, Queue, ThreadPool};

use crate::measure::{Figure, as_fast, race, report, time_threads};
use crate::textbook::Textbook;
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

fn our_pool(workers: usize, keys: u64, work: Work) -> Figure {
    counted(keys, |count| {
        let queue = Queue::new();
        let handler = move |key: &u64, _: &_| {
            work.on(*key);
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
pub fn beside<T>(workers: usize, work: impl Fn() + Sync, produce: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        for _ in 0..workers {
            scope.spawn(&work);
        }
        produce()
    })
}

fn threadpool(workers: usize, keys: u64, work: Work) -> Figure {
    counted(keys, |count| {
        let pool = threadpool::ThreadPool::new(workers);
        for key in 0..keys {
            pool.execute(move || {
                work.on(key);
                tick(count);
            });
        }
        pool.join();
    })
}

fn textbook(workers: usize, keys: u64, work: Work) -> Figure {
    counted(keys, |count| {
        let queue = Textbook::default();
        let handler = |key: &u64| {
            work.on(*key);
            tick(count);
        };
        let produce = || {
            (0..keys).for_each(|key| queue.add(&key));
            queue.close();
        };
        beside(workers, || queue.work(handler), produce);
    })
}

/// The pool for each size of handler, with few workers and with many.
pub fn grid() {
    let sizes = [(0.0, None), (0.5, None), (2.0, Some(0.8)), (10.0, Some(0.95))];
    for workers in [2, 16] {
        for (micros, against_threadpool) in sizes {
            // Fewer keys for the slow handlers keep a round under half a second.
            let (work, keys) = (Work::of(micros), if micros < 10.0 { KEYS } else { KEYS / 8 });
            let [ours, textbook, threadpool] = race([
                &|| our_pool(workers, keys, work),
                &|| textbook(workers, keys, work),
                &|| threadpool(workers, keys, work),
            ]);
            let name = &format!("grid, {micros} µs on {workers} workers");
            as_fast(name, ours, ("textbook", textbook), Some(1.0));
            as_fast(name, ours, ("threadpool", threadpool), against_threadpool);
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
    let [ours, rayon, channel] =
        race([&|| our_pool(2, KEYS, Work::NONE), &|| counted(KEYS, rayon), &|| {
            counted(KEYS, channel)
        }]);
    as_fast("floor", ours, ("rayon", rayon), None);
    as_fast("floor", ours, ("channel", channel), None);
}

/// The handler counts each key, as the rival's does.
pub fn batches() {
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
        let [ours, threadpool] = race([&|| counted(KEYS, ours), &|| threadpool(2, KEYS, work)]);
        as_fast(&format!("batches, {micros} µs"), ours, ("threadpool", threadpool), Some(1.0));
    }
}

fn name(n: u64) -> String {
    let name = format!("namespace-{:02}/object-{n:06}", n % 50);
    assert_eq!(name.len(), 26);
    name
}

/// Each failure is logged as a warning.
pub fn string_keys() {
    let keys: Vec<Arc<str>> = (0..KEYS).map(|n| name(n).into()).collect();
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
    as_fast("storm", ours, ("textbook", textbook), Some(1.0));
}

pub fn real_work() {
    let work = Work::of(20.0);
    let cores = thread::available_parallelism().unwrap().get();
    let share = 15_000;
    let keys = share * cores as u64;
    let plain_threads = |count| {
        let thread = || (0..share).map(|key| work.on(key)).for_each(|()| tick(count));
        beside(cores, thread, || ());
    };
    let [ours, plain] = race([&|| our_pool(cores, keys, work), &|| counted(keys, plain_threads)]);
    as_fast("real work", ours, ("plain threads", plain), Some(0.95));
}
