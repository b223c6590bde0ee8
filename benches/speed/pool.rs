//! The time a key takes on several threads.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use requeue::{Backoff, Queue, ThreadPool};

use crate::measure::{Figure, as_fast, race, report, time_each, time_threads};
use crate::textbook::Textbook;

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

fn our_pool(workers: usize, keys: u64, work: impl Fn(u64) + Send + Sync + 'static) -> Figure {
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

fn threadpool(workers: usize) -> Figure {
    counted(KEYS, |count| {
        let pool = threadpool::ThreadPool::new(workers);
        (0..KEYS).for_each(|_| pool.execute(move || tick(count)));
        pool.join();
    })
}

fn rayon(workers: usize) -> Figure {
    counted(KEYS, |count| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(workers).build().unwrap();
        pool.in_place_scope(|scope| (0..KEYS).for_each(|_| scope.spawn(move |_| tick(count))));
    })
}

/// The faster one first.
fn plain_pools(threadpool: Figure, rayon: Figure) -> [(&'static str, Figure); 2] {
    let mut pools = [("threadpool", threadpool), ("rayon", rayon)];
    pools.sort_by(|a, b| a.1.time.total_cmp(&b.1.time));
    pools
}

pub fn of_2() {
    pool(2, Some(2.0));
}

pub fn of_16() {
    pool(16, None);
}

fn pool(workers: usize, against_textbook: Option<f64>) {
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
        &|| threadpool(workers),
        &|| rayon(workers),
        &|| counted(KEYS, textbook),
        &|| counted(KEYS, channel),
    ]);
    let name = &format!("pool, {workers} workers");
    let pools = plain_pools(threadpool, rayon);
    as_fast(name, ours, pools[0], Some(1.5));
    as_fast(name, ours, pools[1], None);
    as_fast(name, ours, ("textbook", textbook), against_textbook);
    as_fast(name, ours, ("channel", channel), None);
}

/// The handler counts each key, as the rivals' do.
pub fn batches() {
    let ours = |count| {
        let queue = Queue::new();
        let pool = ThreadPool::builder(&queue).workers(2).batches(256).spawn(move |keys, _| {
            keys.iter().for_each(|_| tick(count));
            Ok(())
        });
        queue.add_all(0..KEYS).unwrap();
        assert!(pool.unwrap().finish().unwrap().is_complete());
    };
    let [ours, threadpool, rayon] =
        race([&|| counted(KEYS, ours), &|| threadpool(2), &|| rayon(2)]);
    as_fast("batches", ours, plain_pools(threadpool, rayon)[0], Some(2.5));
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
    as_fast("storm", ours, ("textbook", textbook), Some(1.5));
}

pub fn real_work() {
    fn churn(key: u64, steps: u64) {
        black_box((0..steps).fold(key, |x, _| (x ^ (x >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    }
    let [step] = race([&|| time_each(1 << 22, || churn(black_box(1), black_box(1 << 22)))]);
    let steps = (20_000.0 / step.time) as u64;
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
