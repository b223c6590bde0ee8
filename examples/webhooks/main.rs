//! Delivers webhooks to a flaky HTTP server, which it starts itself on loopback.
//!
//! ```text
//! cargo run --example webhooks -- --stop-after 20    # or press Ctrl-C
//! cargo run --example webhooks                       # delivers the rest
//! ```
//!
//! Tenants take turns, deliveries are paced, and each worker has an HTTP client of its own. A 429
//! is postponed, a 500 is retried, and a 404 goes to the dead-letter list. Standard output is the
//! server's log. Delivery is at least once: after a crash, the next start repeats the last run.

mod client;
mod server;
mod state;
mod webhook;

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use clap::Parser;
use requeue::{Backoff, Outcome, Queue, Rate, StopToken, ThreadPool};

use client::Client;
use state::{DeadLetter, State};
use webhook::Webhook;

/// Deliver a batch of webhooks to a flaky local server, or what is left of the last batch.
#[derive(Parser)]
struct Args {
    /// Where unfinished webhooks and dead letters are kept
    #[arg(long, value_name = "FILE", default_value = "target/webhooks.json")]
    state: PathBuf,
    /// Stop once N webhooks are delivered or dead-lettered; requests under way still finish
    #[arg(long, value_name = "N")]
    stop_after: Option<NonZeroUsize>,
    /// Requests a second, over all tenants
    #[arg(long, value_name = "N", default_value = "100")]
    rate: NonZeroU32,
    /// Requests under way at once, up to the 4 that the server can take
    #[arg(long, value_name = "N", default_value_t = server::CONNECTIONS)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=i64::from(server::CONNECTIONS)))]
    workers: u8,
    /// The Retry-After that the server sends with a 429
    #[arg(long, value_name = "SECONDS", default_value_t = 1)]
    retry_after: u64,
}

fn main() -> ExitCode {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("warn"));
    if let Err(error) = deliver(&Args::parse()) {
        eprintln!("webhooks: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn deliver(args: &Args) -> anyhow::Result<()> {
    let stop = StopToken::new();
    let on_signal = stop.clone();
    ctrlc::set_handler(move || on_signal.stop())?;

    let queue = Queue::builder()
        .name("webhooks")
        .fair_by(|webhook: &Webhook| webhook.tenant.clone())
        .run_rate(Rate::new(args.rate.get(), Duration::from_secs(1)))
        .backoff(
            Backoff::exponential(Duration::from_millis(20), Duration::from_secs(60)).jitter(0.2),
        )
        .build()?;

    let mut state = State::load(&args.state)?;
    if state.unfinished.is_empty() {
        state.begin_batch();
    }
    // Saved before anything is sent, so that neither a crash nor a read-only FILE loses a webhook.
    state.save(&args.state)?;
    state.restore(&queue)?;

    let address = server::start(args.retry_after)?;
    let (dead_letter, dead_letters) = mpsc::channel();
    let (stop_after, settled) = (args.stop_after, AtomicUsize::new(0));
    let report = ThreadPool::builder(&queue)
        .workers(args.workers.into())
        .max_retries(3)
        .stop_on(&stop)
        .on_finish(move |run| {
            match run.outcome {
                Outcome::Succeeded => {}
                Outcome::GaveUp(failure) => dead_letter
                    .send(DeadLetter { webhook: run.key.clone(), reason: failure.to_string() })
                    .expect("the list outlives the pool"),
                _ => return,
            }
            let settled = settled.fetch_add(1, Ordering::Relaxed) + 1;
            if stop_after.is_some_and(|limit| settled >= limit.get()) {
                stop.stop();
            }
        })
        .spawn_init(
            move |worker| Ok(Client::new(address, worker)),
            |client: &mut Client, webhook: &Webhook, _ctx| client.post(webhook),
        )?
        .finish()?;

    state.dead_letters.extend(dead_letters.try_iter());
    state.set_unfinished(report.unfinished);
    state.save(&args.state)?;
    eprintln!(
        "{} delivered, {} dead-lettered, {} left for the next start; see {}",
        report.stats.succeeded,
        report.stats.given_up,
        state.unfinished.len(),
        args.state.display()
    );
    Ok(())
}
