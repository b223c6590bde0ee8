//! A Kubernetes controller with no async runtime. It keeps `DIR/namespace/name/key` in step with
//! a cluster's ConfigMaps.
//!
//! ```text
//! kubectl proxy --port 8001 &
//! cargo run --features prometheus --example configmap_sync -- \
//!     --server http://127.0.0.1:8001 --dir /tmp/configmaps
//! ```
//!
//! The watcher keeps a cache and adds the key of whatever changed. A worker then makes that key's
//! files equal to the cache, however many changes were merged meanwhile. `DIR/.configmap_sync`
//! records what was written, and nothing else is ever replaced or deleted. It needs Unix.
//!
//! All use of `requeue` is in this file.

mod api;
mod args;
mod cache;
mod folder;
mod ledger;
mod metrics;
mod mirror;
mod reflector;

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use clap::Parser;
use crossbeam_channel::select_biased;
use requeue::prometheus::Collector;
use requeue::{
    AddError, AddOptions, Backoff, BoxError, Failure, ObjectKey, Queue, StopToken, ThreadPool,
};
use service_support::process::{exit_code, on_stop_signal, print_line};

use api::Api;
use args::Args;
use cache::Cache;
use mirror::Mirror;
use reflector::Change;

/// The priority of a ConfigMap that has just changed.
const CHANGED: i32 = 0;
/// The priority of one that is most likely in step already.
const BACKLOG: i32 = -1;

const SECOND: Duration = Duration::from_secs(1);

fn main() -> ExitCode {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("info"));
    exit_code("configmap_sync", run())
}

fn run() -> anyhow::Result<()> {
    ensure!(cfg!(unix), "this program needs Unix");
    let args = Args::parse();
    let stop = StopToken::new();
    let on_signal = stop.clone();
    on_stop_signal(move || on_signal.stop())?;

    let queue = Queue::builder()
        .name("configmaps")
        .backoff(Backoff::exponential(Duration::from_millis(100), 60 * SECOND))
        // A backoff does not slow a key that succeeds. This does, for a ConfigMap that some program
        // edits without pause. The first edit is still written at once, and the last is never lost.
        .cooldown(Duration::from_millis(100))
        .build()?;
    let collector = Collector::new();
    collector.watch(&queue);
    let metrics_url = metrics::serve(args.metrics_port, collector)?;

    let cache = Cache::default();
    let (mirror, written_before) = Mirror::open(&args.dir)?;
    // No event will tell of the ConfigMaps that were deleted while this program was not running.
    add(&queue, written_before, BACKLOG)?;
    print_line(io::stdout(), &format!("Serving metrics on {metrics_url}"));

    let report = ThreadPool::builder(&queue)
        .workers(4)
        .retry_forever()
        .stop_on(&stop)
        .grace_period(2 * SECOND)
        .routine("watcher", |stopping| watch(Api::new(&args), &cache, &queue, stopping))
        // No retry brings DIR back. A routine's error stops the pool, and `run` returns it.
        .routine("dir", |stopping| {
            while !stopping.wait_timeout(SECOND) {
                mirror.check_dir()?;
            }
            Ok(())
        })
        // Until then every ConfigMap would look deleted.
        .wait_for("the first list of ConfigMaps", || cache.is_filled())
        .run(|key, _ctx| reconcile(key, &cache, &mirror))?;

    mirror.check_dir()?;
    let left = report.unfinished.len();
    if left > 0 {
        log::warn!("{left} ConfigMaps may be out of step until the next start");
    }
    Ok(())
}

/// The handler. It is not told what happened, only which key to look at.
fn reconcile(key: &ObjectKey, cache: &Cache, mirror: &Mirror) -> Result<(), Failure> {
    let path = key.to_string();
    let Some(configmap) = cache.get(&path) else {
        return Ok(mirror.remove(&path)?);
    };
    // A bad name stays bad, so it is given up. A full disk or a file in the way is retried.
    let files = mirror::files_of(&configmap).map_err(Failure::permanent)?;
    Ok(mirror.write(&path, &files)?)
}

/// Puts each change in the cache and then adds its keys, so that a worker finds the change made.
fn watch(
    api: Api,
    cache: &Cache,
    queue: &Queue<ObjectKey>,
    stopping: &StopToken,
) -> Result<(), BoxError> {
    let reconnect = Backoff::exponential(Duration::from_millis(50), 5 * SECOND).jitter(0.2);
    let changes = reflector::start(api, move |waits| reconnect.delay(waits))?;
    loop {
        let change = select_biased! {
            recv(stopping.receiver()) -> _ => return Ok(()),
            recv(changes) -> change => change?,
        };
        let priority = if matches!(change, Change::Listed(_)) { BACKLOG } else { CHANGED };
        add(queue, cache.apply(change), priority)?;
    }
}

fn add(
    queue: &Queue<ObjectKey>,
    paths: Vec<String>,
    priority: i32,
) -> Result<(), AddError<ObjectKey>> {
    for path in paths {
        match path.parse() {
            Ok(key) => _ = queue.add_with(key, AddOptions::new().priority(priority))?,
            Err(error) => log::error!("refusing a ConfigMap: {error}"),
        }
    }
    Ok(())
}
