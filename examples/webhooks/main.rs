//! Delivers webhooks to a flaky HTTP server, which it starts itself on loopback.
//!
//! ```text
//! cargo run --example webhooks -- --stop-after 20    # or press Ctrl-C
//! cargo run --example webhooks                       # delivers the rest
//! cargo run --example webhooks -- --hang megastore --stop-after 16    # the others finish
//! ```
//!
//! Tenants take turns, and each has a limit and a rate, so that one cannot take all the workers. A
//! 429 pauses its tenant, a 500 is retried, and a 404 goes to the dead-letter list. Standard output
//! is the server's log. Delivery is at least once: after a crash, the next start repeats the last run.
//!
//! All use of `requeue` is in this file.

mod args;
mod client;
mod server;
mod state;
mod state_file;
mod webhook;

use std::collections::HashMap;
use std::io;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::ensure;
use clap::Parser;
use requeue::{
    Backoff, DelayReason, Failure, GroupLimits, Groups, KeyInfo, Outcome, Queue, Rate, StopToken,
    ThreadPool,
};
use service_support::process::{exit_code, on_stop_signal, print_line};

use args::Args;
use client::Client;
use state::{DeadLetter, Unfinished};
use state_file::StateFile;
use webhook::Webhook;

const SECOND: Duration = Duration::from_secs(1);

fn main() -> ExitCode {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("warn"));
    exit_code("webhooks", run(&Args::parse()))
}

fn run(args: &Args) -> anyhow::Result<()> {
    let stop = StopToken::new();
    let on_signal = stop.clone();
    on_stop_signal(move || on_signal.stop())?;

    let (file, mut state) = StateFile::open(&args.state)?;
    if state.unfinished.is_empty() {
        state.begin_batch();
    }
    if let Some(tenant) = &args.hang {
        let is_known = state.unfinished.iter().any(|saved| saved.webhook.tenant == *tenant);
        ensure!(is_known, "--hang names {tenant:?}, which has no webhook to deliver");
    }
    let address = server::start(args)?;
    // Saved before anything is sent, so that neither a crash nor a read-only FILE loses a webhook.
    file.save(&state)?;

    let each_tenant = GroupLimits::new()
        .max_running(args.tenant_limit.get().into())
        .rate(Rate::per_second(args.tenant_rate.get()).burst(10));
    let (queue, tenants) = Queue::builder()
        .name("webhooks")
        .keep_failed(state.unfinished.len()) // Each of them may become a dead letter.
        .group_limits(each_tenant)
        .run_rate(Rate::per_second(args.rate.get()))
        .backoff(Backoff::exponential(Duration::from_millis(20), 60 * SECOND).jitter(0.2))
        .build_grouped(|webhook: &Webhook| webhook.tenant.clone())?;
    for saved in &state.unfinished {
        let mut info = KeyInfo::new(saved.webhook.clone());
        (info.due_in, info.priority, info.retries) = (saved.due_in, saved.priority, saved.retries);
        queue.restore(info)?;
    }

    // Every webhook is in the queue already, so the work is over when each has been settled.
    let stop_after = args.stop_after.map_or(queue.len(), |limit| limit.get().min(queue.len()));
    let settled = AtomicUsize::new(0);
    if queue.is_empty() {
        stop.stop();
    }
    let pool = ThreadPool::builder(&queue)
        .workers(args.workers.get().into())
        .max_retries(3)
        .keep_state() // A client reconnects by itself, and is not to blame for a 500.
        .stop_on(&stop)
        .on_finish(move |run| {
            let is_settled = matches!(run.outcome, Outcome::Succeeded | Outcome::GaveUp(_));
            if is_settled && settled.fetch_add(1, Ordering::Relaxed) + 1 >= stop_after {
                stop.stop();
            }
        })
        .spawn_init(
            move |worker| Ok(Client::new(address, worker)),
            |client, webhook, _ctx| deliver(client, webhook),
        )?;

    // A request that hangs must not hold up the stop. The report lists its webhook as unfinished.
    pool.stopping().wait();
    let report = pool.shutdown_timeout(3 * SECOND)?;
    log::info!("runs begun: {}", report.stats.started);

    state.set_unfinished(to_save(report.unfinished, &tenants));
    for failed in report.failed {
        let reason = failed.failure.to_string();
        state.dead_letters.push(DeadLetter { webhook: failed.key, reason });
    }
    file.save(&state)?;
    let summary = format!(
        "{} delivered, {} dead-lettered, {} left for the next start; see {}",
        report.stats.succeeded,
        report.stats.given_up,
        state.unfinished.len(),
        args.state.display()
    );
    print_line(io::stderr(), &summary);
    Ok(())
}

/// The handler: posts a webhook, and tells the pool what the answer means.
fn deliver(client: &Client, webhook: &Webhook) -> Result<(), Failure> {
    let (status, retry_after) = client.post(webhook)?;
    let reason = format!("the server answered {status}");
    Err(match (status.as_u16(), retry_after) {
        (200..300, _) => return Ok(()),
        // A postponement costs no retry, so with no wait it could repeat at full speed for ever.
        (413 | 429 | 503, Some(Duration::ZERO)) => Failure::postpone(reason, SECOND),
        // A 429 or a 503 is about all of the tenant's webhooks. A 413 is about this one.
        (429 | 503, Some(wait)) => Failure::postpone_group(reason, wait),
        (429, None) => Failure::postpone_group(reason, 5 * SECOND),
        (413, Some(wait)) => Failure::postpone(reason, wait),
        (408 | 500..600, _) => reason.into(),
        _ => Failure::permanent(reason),
    })
}

/// Puts what is left in the terms of the state file, which has one plain delay for each webhook.
fn to_save(left: Vec<KeyInfo<Webhook>>, tenants: &Groups<String, Webhook>) -> Vec<Unfinished> {
    // A tenant's pause ends when the webhook that caused it comes due.
    let mut pauses = HashMap::new();
    for KeyInfo { key, due_in, delayed_by, .. } in &left {
        if *delayed_by == Some(DelayReason::Postponed) && tenants.stats(&key.tenant).paused {
            let pause = pauses.entry(key.tenant.clone()).or_insert(*due_in);
            *pause = *due_in.min(pause);
        }
    }
    let to_saved = |info: KeyInfo<Webhook>| Unfinished {
        due_in: info.due_in.max(pauses.get(&info.key.tenant).copied().unwrap_or_default()),
        priority: info.priority,
        // The queue counts a retry only when it comes due, and a plain delay would not count.
        retries: info.retries.saturating_add((info.delayed_by == Some(DelayReason::Retry)).into()),
        webhook: info.key,
    };
    left.into_iter().map(to_saved).collect()
}
