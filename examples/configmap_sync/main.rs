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

mod api;
mod folder;
mod ledger;
mod metrics;
mod mirror;
mod reflector;
mod watcher;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use requeue::{Backoff, ObjectKey, Queue, StopToken, ThreadPool};

use api::Api;
use mirror::Mirror;
use watcher::Cache;

/// Keep DIR/namespace/name/key in step with a cluster's ConfigMaps, until Ctrl-C or SIGTERM.
#[derive(Parser)]
struct Args {
    /// Where `kubectl proxy` listens, such as http://127.0.0.1:8001
    #[arg(long, value_name = "URL", value_parser = Api::new)]
    server: Api,
    /// Where the files go; it is created if it is missing
    #[arg(long)]
    dir: PathBuf,
    /// The loopback port for /metrics; 0 takes a free one. The address is printed
    #[arg(long, value_name = "PORT", default_value_t = 0)]
    metrics_port: u16,
}

fn main() -> ExitCode {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("info,tiny_http=warn"));
    match control(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("configmap_sync: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn control(args: Args) -> anyhow::Result<()> {
    let stop = StopToken::new();
    ctrlc::set_handler({
        let stop = stop.clone();
        move || stop.stop()
    })?;

    let queue = Queue::builder()
        .name("configmaps")
        .backoff(Backoff::exponential(Duration::from_millis(100), Duration::from_secs(60)))
        .build()?;
    let metrics_url = metrics::start(args.metrics_port, &queue)?;
    let cache = Cache::default();

    let (mirror, written_before) =
        Mirror::open(&args.dir).with_context(|| format!("cannot use {:?}", args.dir))?;
    // No event will tell of the ConfigMaps that were deleted while this program was not running.
    for key in written_before {
        queue.add_with(key, watcher::backlog())?;
    }
    println!("Serving metrics on {metrics_url}");

    let report = ThreadPool::builder(&queue)
        .workers(4)
        .retry_forever()
        .stop_on(&stop)
        .grace_period(Duration::from_secs(2))
        .routine("watcher", |stopping| watcher::run(args.server, &cache, &queue, stopping))
        // Until then every ConfigMap would look deleted.
        .wait_for("the first list of ConfigMaps", || cache.is_filled())
        .run(|key: &ObjectKey, _ctx| match cache.get(key) {
            Some(configmap) => mirror.write(key, &configmap),
            None => Ok(mirror.remove(key)?),
        })?;

    let left = report.unfinished.len();
    if left > 0 {
        log::warn!("{left} ConfigMaps may be out of step until the next start");
    }
    Ok(())
}
