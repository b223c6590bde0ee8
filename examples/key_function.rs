//! A background worker that is fed objects, and works on their keys.
//!
//! A key function turns each object into a key, skips it, or fails with a warning. Adds and retries
//! share a rate limit, a key that keeps failing is logged and given up, and a token ends the pool.

use std::time::Duration;

use requeue::{AddOptions, Backoff, BoxError, Queue, Rate, StopToken, ThreadPool};
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Resource {
    kind: String,
    namespace: String,
    name: String,
}

fn key_of(object: &Value) -> Result<Option<Resource>, BoxError> {
    let field = |name: &str| match object[name].as_str() {
        Some(text) => Ok(text.to_owned()),
        None => Err(format!("an object has no {name}")),
    };
    let key =
        Resource { kind: field("kind")?, namespace: field("namespace")?, name: field("name")? };
    Ok((key.namespace != "kube-system").then_some(key))
}

fn main() -> anyhow::Result<()> {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("warn"));

    let queue = Queue::builder()
        .name("propagate")
        // The default doubles from 5 ms too, but goes on to 82 s before the fifteenth retry.
        .backoff(Backoff::exponential(Duration::from_millis(5), Duration::from_millis(20)))
        .retry_rate(Rate::per_second(10).burst(100))
        .build()?;

    let stop = StopToken::new();
    ThreadPool::builder(&queue)
        .workers(2)
        .stop_on(&stop)
        .spawn(|resource: &Resource, ctx| {
            let Resource { kind, namespace, name } = resource;
            match (name.as_str(), ctx.retries()) {
                ("database", 0..2) => return Err("the cluster is busy".into()),
                ("legacy", _) => return Err("the cluster rejects it".into()),
                (_, retries) => {
                    println!("propagated {kind} {namespace}/{name} after {retries} retries")
                }
            }
            Ok(())
        })?
        .detach();

    let objects = [
        json!({"kind": "Deployment", "namespace": "shop", "name": "web"}),
        json!({"kind": "Service", "namespace": "shop", "name": "web"}),
        json!({"kind": "StatefulSet", "namespace": "shop", "name": "database"}),
        json!({"kind": "Deployment", "namespace": "shop", "name": "legacy"}),
        json!({"kind": "Deployment", "namespace": "kube-system", "name": "dns"}),
        json!({"kind": "Deployment", "namespace": "shop"}),
    ];
    let enqueuer = queue.enqueuer(key_of);
    for object in &objects {
        match enqueuer.enqueue_with(object, AddOptions::new().rate_limited()) {
            Ok(Some(_)) => {}
            Ok(None) => println!("skipped {object}"),
            Err(_already_logged) => println!("refused {object}"),
        }
    }

    queue.wait_idle()?;
    stop.stop();
    for failed in queue.take_failed() {
        println!("gave up {}: {}", failed.key.name, failed.failure);
    }
    let stats = queue.stats();
    println!(
        "{} propagated, {} retries, {} given up; the queue is {}",
        stats.succeeded,
        stats.retried,
        stats.given_up,
        if queue.is_closed() { "closed" } else { "open" },
    );
    Ok(())
}
