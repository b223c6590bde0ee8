//! A controller with side routines, cancellation, and counts of what its workers did.
//!
//! `run` returns once every worker and routine has. A policy that was deleted is no failure, and
//! an invalid one is given up without a retry. Each run is logged with its worker, key and duration.
//! It ends by printing a Prometheus scrape.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use requeue::prometheus::Collector;
use requeue::{BoxError, Failure, ObjectKey, Outcome, Queue, RunContext, StopToken, ThreadPool};

fn is_invalid(failure: &Failure) -> bool {
    failure.find::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::InvalidData)
}

fn reconcile(key: &String, ctx: &RunContext<String>, scanning: &StopToken) -> Result<(), Failure> {
    // Any other key, such as a URL, is taken as it is.
    let Ok(policy) = key.parse::<ObjectKey>() else {
        println!("fetched {key}");
        return Ok(());
    };
    match policy.name() {
        "deleted" => println!("{policy} is gone, so there is nothing to do"),
        "garbled" => return Err(io::Error::from(ErrorKind::InvalidData).into()),
        "contended" if ctx.retries() < 2 => return Err("a write conflicted".into()),
        "scan-everything" => {
            scanning.stop();
            loop {
                ctx.check()?;
                std::thread::sleep(Duration::from_millis(1)); // One step of a long scan.
            }
        }
        name => println!("applied {name} in {}", policy.namespace().unwrap_or("every namespace")),
    }
    Ok(())
}

fn main() -> Result<(), BoxError> {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("debug"));

    let queue = Queue::builder().name("policies").build()?;
    let (collector, mut registry) = (Collector::new(), Registry::default());
    collector.watch(&queue);
    registry.register_collector(Box::new(collector));

    let (stop, scanning) = (StopToken::new(), StopToken::new());
    let requeues = Mutex::new(BTreeMap::<u32, u32>::new());
    let report = ThreadPool::builder(&queue)
        .workers(3)
        .stop_on(&stop)
        .permanent_if(is_invalid)
        .on_finish(|run| match &run.outcome {
            Outcome::Retrying(_) => *requeues.lock().entry(run.retries).or_default() += 1,
            Outcome::Unfinished(why) => println!("kept {}: {why}", run.key),
            _ => {}
        })
        .routine("watcher", |stopping| {
            let policies = ["require-labels", "shop/contended", "shop/deleted", "shop/garbled"];
            for key in policies.into_iter().chain(["https://example.com/rules"]) {
                queue.add_ref(key)?;
            }
            queue.wait_idle()?;
            queue.add_ref("scan-everything")?;
            stopping.wait();
            println!("the watcher has ended");
            Ok(())
        })
        // Stands for a signal that arrives in the middle of a run.
        .routine("operator", |_| {
            scanning.wait();
            stop.stop();
            println!("the operator has ended");
            Ok(())
        })
        .run(|key, ctx| reconcile(key, ctx, &scanning))?;

    for failed in &report.failed {
        println!("gave up {} after {} retries: {}", failed.key, failed.retries, failed.failure);
    }
    let stats = report.stats;
    println!(
        "{}: {} runs, {} given up, {} unfinished, requeues by retry count {:?}",
        queue.name(),
        stats.started,
        stats.given_up,
        report.unfinished.len(),
        requeues.into_inner(),
    );
    let mut scrape = String::new();
    prometheus_client::encoding::text::encode(&mut scrape, &registry)?;
    print!("{scrape}");
    Ok(())
}
