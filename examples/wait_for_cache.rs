//! A controller whose workers start only once its cache is filled.
//!
//! Keys are "namespace/name", and pile up meanwhile. `run` blocks until the controller is stopped,
//! so the handler can borrow the cache, and fails if the stop comes before the cache is ready.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::thread;
use std::time::Duration;

use requeue::{Backoff, BoxError, ObjectKey, PoolError, Queue, Report, StopToken, ThreadPool};

/// How many replicas each deployment should have.
type Cache = OnceLock<HashMap<ObjectKey, u32>>;

/// A `retry_limit` of 0 means no limit, whereas `max_retries(0)` would mean no retry.
fn run_controller(
    queue: &Queue<ObjectKey>,
    cache: &Cache,
    retry_limit: u32,
    stop: &StopToken,
) -> Result<Report<ObjectKey>, PoolError> {
    let pool = ThreadPool::builder(queue)
        .workers(2)
        .wait_for("deployment cache", || cache.get().is_some())
        .stop_on(stop);
    let pool = match retry_limit {
        0 => pool.retry_forever(),
        limit => pool.max_retries(limit),
    };
    pool.run(|key, ctx| {
        let replicas = cache.get().expect("workers wait for the cache")[key];
        let retries = ctx.retries();
        if key.namespace() == Some("batch") && retries < 20 {
            return Err("the namespace is over its quota".into());
        }
        println!("scaled {key} to {replicas} after {retries} retries");
        Ok(())
    })
}

fn main() -> Result<(), BoxError> {
    env_logger::init();
    let deployments: HashMap<ObjectKey, u32> =
        [("shop/web".parse()?, 3), ("batch/reports".parse()?, 1)].into();

    for (title, retry_limit, cache_fills) in [
        ("no retry limit", 0, true),
        ("a limit of 2 retries", 2, true),
        ("stopped before the cache is filled", 0, false),
    ] {
        println!("{title}:");
        let backoff = Backoff::constant(Duration::from_millis(1));
        let queue = Queue::builder().name("scaler").backoff(backoff).build()?;
        let (cache, stop) = (Cache::new(), StopToken::new());
        for key in deployments.keys() {
            queue.add_ref(key)?;
        }

        let ended = thread::scope(|scope| {
            let controller = scope.spawn(|| run_controller(&queue, &cache, retry_limit, &stop));
            if cache_fills {
                thread::sleep(Duration::from_millis(20)); // Listing takes a while.
                println!("filling the cache, with {} keys waiting", queue.stats().ready);
                cache.get_or_init(|| deployments.clone());
                queue.wait_idle().expect("the queue is open");
            }
            stop.stop();
            controller.join().expect("the controller does not panic")
        });
        match ended {
            Ok(report) => println!("stopped, having given up {}\n", report.stats.given_up),
            Err(error) => println!("failed ({:?}): {error}\n", error.kind()),
        }
    }
    Ok(())
}
