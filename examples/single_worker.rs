//! One worker that syncs a proxy's configuration, in order, and never gives a key up.
//!
//! The handler chooses when to try again: at once, or after a delay. The cause is logged.
//! `shutdown` runs what is still queued, and waits for the worker.

use std::any::Any;
use std::time::Duration;

use requeue::{BoxError, Failure, ObjectKey, Queue, RunContext, ThreadPool};

struct Ingress(&'static str);
struct Secret(&'static str);
struct Pod;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Ingress,
    Secret,
}

type Key = (Kind, ObjectKey);

fn key_of(object: &(dyn Any + 'static)) -> Result<Option<Key>, BoxError> {
    if let Some(Ingress(name)) = object.downcast_ref() {
        Ok(Some((Kind::Ingress, name.parse()?)))
    } else if let Some(Secret(name)) = object.downcast_ref() {
        Ok(Some((Kind::Secret, name.parse()?)))
    } else {
        Err("unknown type of object".into())
    }
}

fn sync((kind, key): &Key, ctx: &RunContext<Key>) -> Result<(), Failure> {
    match (key.name(), ctx.retries()) {
        // More retries than the default limit of 15 would allow.
        ("storefront", 0..20) => Err(Failure::retry_after("a write conflicted", Duration::ZERO)),
        ("certificate", 0) => {
            Err(Failure::retry_after("it is not issued yet", Duration::from_millis(50)))
        }
        (_, retries) => {
            println!("synced {kind:?} {key} after {retries} retries");
            Ok(())
        }
    }
}

fn main() -> anyhow::Result<()> {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("warn"));

    let queue = Queue::builder().name("proxy").build()?;
    let pool = ThreadPool::builder(&queue).workers(1).retry_forever().spawn(sync)?;

    let enqueuer = queue.enqueuer(key_of);
    if let Err(error) = enqueuer.enqueue(&Pod) {
        println!("refused a Pod: {error}");
    }
    enqueuer.enqueue(&Ingress("shop/storefront"))?;
    enqueuer.enqueue(&Secret("shop/certificate"))?;
    queue.wait_idle()?;

    for name in ["blog/posts", "blog/comments", "blog/images"] {
        enqueuer.enqueue(&Ingress(name))?;
    }
    let report = pool.shutdown()?;
    println!(
        "shut down with {} synced and {} left",
        report.stats.succeeded,
        report.unfinished.len()
    );
    Ok(())
}
