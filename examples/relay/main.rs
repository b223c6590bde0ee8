//! Keeps the table `documents` of one PostgreSQL database in step in another. Any number of relays
//! share the work, and take over from one that is killed, frozen or cut off.
//!
//! ```text
//! cargo run --release --example relay -- --from URL --to URL [--lease SECONDS]
//! ```
//!
//! The rows are split into shards, which relays lease from the source. Each lease has a queue of row
//! ids and a pool, and losing the lease closes that queue at once. No queue is ever saved: every
//! lease starts by adding all of its shard's ids. docs/beyond-one-process.md explains the design.
//!
//! The queues and the pools are all in this file.

mod address;
mod args;
mod catch_up;
mod changes;
mod columns;
mod connection;
mod connections;
mod copy;
mod database;
mod error;
mod leases;
mod pair;
mod patience;
mod renewer;
mod schema;
mod source;
mod target;

use std::process::ExitCode;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;
use requeue::{AddOptions, Backoff, BatchContext, BoxError, Failure, Queue, StopToken, ThreadPool};
use service_support::process::{exit_code, on_stop_signal};

use address::Address;
use args::Args;
use catch_up::CatchUp;
use changes::{Changes, POLL, Taken};
use database::Databases;
use error::{Cause, Error, warn_sparingly};
use leases::{Lease, Leases};
use target::Fence;

/// The priority of a row that has just changed.
const CHANGED: i32 = 0;
/// The priority of one that is most likely in step already.
const CATCH_UP: i32 = -1;
/// While this many of a shard's rows are ready, no more are fetched.
const ENOUGH_READY: usize = 10_000;

const SECOND: Duration = Duration::from_secs(1);

/// The work on one shard, for as long as one lease lasts.
struct Shard {
    lease: Arc<Lease>,
    pool: ThreadPool<i64>,
}

fn main() -> ExitCode {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("warn,relay=info"));
    exit_code("relay", run(&Args::parse_or_exit()))
}

fn run(args: &Args) -> anyhow::Result<()> {
    let from = Address::parse(&args.from).context("cannot use --from")?;
    let to = Address::parse(&args.to).context("cannot use --to")?;
    let stop = StopToken::new();
    let on_signal = stop.clone();
    on_stop_signal(move || on_signal.stop())?;

    let databases = Databases::new(from, to, args.lease);
    let mut leases = Leases::start(&databases, args.lease, args.overwrite_target)?;
    let mut shards: Vec<Shard> = Vec::new();
    while let Some(held) = leases.next(stop.receiver())? {
        // The stop ends leases too. Those shards are not lost, and their last batches may finish.
        if stop.is_stopped() {
            break;
        }
        let before = numbers(&shards);
        let is_held = |shard: &Shard| held.iter().any(|lease| lease.id == shard.lease.id);
        let lost: Vec<_>;
        (shards, lost) = shards.into_iter().partition(is_held);
        for Shard { pool, .. } in lost {
            // Not `close`, and not a drop: they would run the ready rows, which are no longer ours.
            pool.queue().close_now();
            // Its worker may hang in a call to a database, so another thread waits for it. A pool
            // that ends with a report does not log its rows as lost, and the next holder has them.
            thread::Builder::new().spawn(move || drop(pool.join()))?;
        }
        // A pool that has stopped by itself gives its lease back, so that the shard starts afresh.
        for shard in shards.iter().filter(|shard| shard.pool.stopping().is_stopped()) {
            shard.lease.end();
        }
        for lease in held {
            if !shards.iter().any(|shard| shard.lease.id == lease.id) {
                shards.push(start(lease, &databases, args, &stop)?);
            }
        }
        if numbers(&shards) != before {
            log::info!("holding {} shard(s): {:?}", shards.len(), numbers(&shards));
        }
    }

    // The token has closed every queue. A call that hangs must not hold up the stop.
    let (deadline, mut left) = (Instant::now() + 2 * SECOND, 0);
    for Shard { pool, .. } in shards {
        let time_left = deadline.saturating_duration_since(Instant::now());
        left += pool.shutdown_timeout(time_left)?.unfinished.len();
    }
    leases.leave(2 * SECOND);
    log::info!("stopped with {left} row(s) queued; the next relay checks every row of its shards");
    // Said by every relay, since one cannot know whether the others are still alive.
    log::info!(
        "the triggers remain in the source, so while no relay runs, document_relay.changes grows \
         with each change; to end the copying for good, stop all relays and run \
         `drop schema document_relay cascade` in both databases"
    );
    Ok(())
}

fn numbers(shards: &[Shard]) -> Vec<i32> {
    let mut numbers: Vec<_> = shards.iter().map(|shard| shard.lease.shard).collect();
    numbers.sort_unstable();
    numbers
}

fn start(
    lease: Arc<Lease>,
    databases: &Databases,
    args: &Args,
    stop: &StopToken,
) -> anyhow::Result<Shard> {
    let backoff = Backoff::exponential(SECOND / 2, 30 * SECOND).jitter(0.5);
    let queue = Queue::builder()
        .name(format!("shard-{}", lease.shard))
        // A row that changes all the time is written at most twice a second.
        .cooldown(SECOND / 2)
        // However many rows change, the catch-up gets on.
        .serve_oldest_every(4)
        // A function is asked for each row, so each has its own jitter. That splits up a batch that
        // one locked row has failed. Halving would wait for the lock again at each step.
        .backoff(Backoff::from_fn(move |retries| backoff.delay(retries)))
        .build()?;
    let fence = Arc::new(OnceLock::new());

    let feeder = {
        let (queue, lease) = (queue.clone(), lease.clone());
        let (databases, fence) = (databases.clone(), fence.clone());
        let rest = SECOND * args.catch_up;
        move |stopping: &StopToken| {
            let result = feed(&queue, &lease, &databases, &fence, rest, stopping);
            if let (Err(error), false) = (result, queue.is_closed()) {
                warn_sparingly(format!("giving a shard back: {error}"));
            }
            queue.close_now();
            lease.end();
            Ok(())
        }
    };
    let databases = databases.clone();
    let pool = ThreadPool::builder(&queue)
        .workers(1)
        // A refused row is tried again, since the target's rule may be what gets corrected.
        .retry_forever()
        .stop_on(stop)
        .routine("feed", feeder)
        .batches(args.batch.into())
        // The error does not say which row it was.
        .bisect_if(|failure| failure.find().is_some_and(Error::is_about_a_row))
        .spawn(move |ids, ctx| {
            let fence = fence.get().expect("the fence is set before the first add");
            handle(ids, ctx, &databases, fence)
        })?;
    Ok(Shard { lease, pool })
}

/// Sets the fence, and then adds the shard's rows: each when it changes, and all of them at once
/// and again after each `rest`.
fn feed(
    queue: &Queue<i64>,
    lease: &Lease,
    databases: &Databases,
    fence: &OnceLock<Fence>,
    rest: Duration,
    stopping: &StopToken,
) -> Result<(), BoxError> {
    let backoff = Backoff::exponential(SECOND / 2, 10 * SECOND).jitter(0.25);
    let mut failures = 0;
    let ours = loop {
        match target::set_fence(&databases.target, lease) {
            Ok(ours) => break ours,
            Err(error) => warn_sparingly(format!("a shard's fence is waiting for {error}")),
        }
        if stopping.wait_timeout(backoff.delay(failures)) {
            return Ok(());
        }
        failures += 1;
    };
    fence.get_or_init(|| ours);

    let mut changes = Changes::new(&databases.source, lease);
    let mut catch_up = CatchUp::new(lease.shard, databases, rest);
    let mut pause = Duration::ZERO;
    while !stopping.wait_timeout(pause) {
        if queue.stats().ready >= ENOUGH_READY {
            pause = POLL;
            continue;
        }
        let Taken::Rows(ids) = changes.take()? else {
            // Listing the target again would miss a batch that is on its way there. A new lease
            // has a new fence, which keeps that batch out.
            log::info!("shard {}: the source was truncated", lease.shard);
            break;
        };
        queue.add_all_with(ids, AddOptions::new().priority(CHANGED))?;
        pause = changes.pause();
        if let Some(ids) = catch_up.next_page() {
            queue.add_all_with(ids, AddOptions::new().priority(CATCH_UP))?;
            pause = Duration::ZERO;
        }
    }
    Ok(())
}

/// The handler: copies the rows, and tells the pool what a failure means.
fn handle(
    ids: &[i64],
    ctx: &BatchContext<i64>,
    databases: &Databases,
    fence: &Fence,
) -> Result<(), Failure> {
    let Err(error) = copy::copy(databases, fence, ids, || ctx.should_stop()) else {
        return Ok(());
    };
    match (error.cause, ids) {
        (Cause::Row, [id]) => Err(format!("row {id} is refused by {error}").into()),
        (Cause::Row | Cause::Lock, _) => Err(error.into()),
        (Cause::Fence, _) => {
            log::warn!("{}: dropped a batch, as {}", ctx.queue().name(), error.text);
            ctx.queue().close_now();
            Ok(ctx.check()?)
        }
        // Other rows would fail too, so the whole queue backs off.
        _ => Err(Failure::retry_group(error)),
    }
}
