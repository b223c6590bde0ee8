//! Hashes every regular file under a folder, and writes a manifest that `sha256sum -c` accepts.
//!
//! ```text
//! cargo run --release --example checksums -- DIR [--output FILE] [--workers N] [--watch]
//! ```
//!
//! A key is a path, and its run makes the manifest true for that path, whatever is there now. The
//! queue merges a burst of edits into one run, never lets two threads work on one path, and runs a
//! path again if it changed meanwhile. `RUST_LOG=requeue=debug` shows each run.
//!
//! This file sets up the queue and the pool. `job.rs` has the handler, and `feed.rs` adds the keys.
//! No other file uses `requeue`.

// Shared as a file, since its package would add an HTTP server to this program's build.
#[path = "../service_support/src/access.rs"]
mod access;
mod args;
mod changes;
mod feed;
mod hash;
mod job;
mod manifest;
mod output;
mod saver;
mod terminal;
mod tree;
mod watch;

use std::path::Path;
use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Parser;
use indicatif::ProgressBar;
use requeue::{Backoff, Outcome, Queue, Report, StopToken, ThreadPool};

use args::Args;
use job::{BACKLOG, Check, Job};
use manifest::Entry;
use output::Output;
use saver::Saver;
use terminal::{INTERRUPTED, say};
use tree::{ROOT, Tree};
use watch::Watch;

/// How often the routines look at the progress, at DIR and at FILE.
const TICK: Duration = Duration::from_millis(100);

pub fn main() -> ExitCode {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("off"));
    run(&Args::parse()).unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn run(args: &Args) -> Result<ExitCode> {
    let tree = Tree::open(&args.dir).with_context(|| format!("cannot read {:?}", args.dir))?;
    let output = Output::open(args.output.as_deref())?;
    let mut saver = match &output {
        _ if !args.watch => None,
        Output::File(file) => Some(Saver::new(file)),
        Output::Stream(_) => bail!("--watch needs a regular file as its --output"),
    };
    let watch = args.watch.then(|| Watch::new(&tree)).transpose();
    let watch = watch.context("cannot watch for changes")?;

    // The first signal asks a watch to finish its work. Any other signal stops the pool.
    let (finish, abort) = (StopToken::new(), StopToken::new());
    let tokens = args.watch.then(|| finish.clone()).into_iter().chain([abort.clone()]);
    terminal::on_signals(tokens.map(|token| move || token.stop()).collect())?;

    let queue = Queue::builder()
        .name("checksums")
        .backoff(Backoff::constant(Duration::from_millis(50)))
        .debounce(Duration::from_millis(100), Duration::from_millis(500))
        .build()?;
    let job = Job::new(queue, tree, &output, watch, finish);
    job.add_now(ROOT.into(), BACKLOG)?;

    let bar = ProgressBar::no_length();
    let root_failure = OnceLock::new();
    let mut pool = ThreadPool::builder(&job.queue)
        .max_retries(3)
        // An unreadable file is named as it is given up, and the others are still listed.
        .allow_failures()
        .stop_on(&abort)
        // Once its feed has returned, a pool runs until the queue is idle, and ends.
        .feed(|stopping| feed::feed(&job, stopping))
        // A routine has its own thread, so it does not wait for workers that hash large files.
        // If it fails, the pool stops.
        .routine("saver", |stopping| {
            while !stopping.wait_timeout(TICK) {
                job.tree.check_in_place()?;
                // A save inside DIR would itself be a change between the last scans.
                if let Some(saver) = saver.as_mut().filter(|_| !job.changes.is_comparing()) {
                    saver.poll(&job.manifest)?;
                }
            }
            Ok(())
        })
        .routine("progress", |stopping| {
            while !job.manifest.is_complete() && !stopping.wait_timeout(TICK) {
                let (read, found) = job.manifest.progress();
                bar.set_length(found);
                bar.set_position(read);
            }
            bar.finish_and_clear();
            Ok(())
        })
        .on_finish(|run| match (run.key, run.outcome) {
            (Check(path), Outcome::GaveUp(failure)) if path == Path::new(ROOT) => {
                root_failure.get_or_init(|| failure.to_string());
                abort.stop();
            }
            (Check(path), Outcome::GaveUp(failure)) if !job.manifest.is_unreadable(path) => {
                job.manifest.set(path, Some(Entry::Unreadable));
                bar.suspend(|| say(format_args!("cannot read {path:?}: {failure}")));
            }
            _ => {}
        });
    if args.watch {
        let pause = Duration::from_secs(args.reread.get());
        let job = &job;
        pool = pool.routine("reread", move |stopping| feed::reread(job, pause, stopping));
    }
    if let Some(workers) = args.workers {
        pool = pool.workers(workers);
    }
    let ended = pool.run(|Check(path), ctx| job.check(path, ctx));

    job.tree.check_in_place()?;
    let report = ended?;
    if let Some(failure) = root_failure.get() {
        bail!("cannot read {:?}: {failure}", args.dir);
    }
    if abort.is_stopped() {
        say(format_args!("interrupted, {}", files_left(&report)));
        return Ok(ExitCode::from(INTERRUPTED));
    }
    if matches!(output, Output::Stream(_)) {
        // A full pipe blocks the write for as long as its reader likes.
        std::thread::spawn(move || {
            abort.wait();
            std::process::exit(INTERRUPTED.into());
        });
    }
    give_up_on_changes(&job, &args.dir)?;
    let text = job.manifest.text().context("some files were never read")?;
    match &mut saver {
        Some(saver) => saver.save(&text)?,
        None => output.write(&text)?,
    }
    Ok(ExitCode::from(u8::from(job.manifest.has_unreadable())))
}

/// Deals with what was still changing in the last scan.
fn give_up_on_changes(job: &Job, dir: &Path) -> Result<()> {
    let changed = job.changes.take();
    if let Some(folder) = changed.folders.first() {
        bail!("cannot list {:?}: files keep coming, going or moving there", dir.join(folder));
    }
    for file in &changed.files {
        job.manifest.set(file, Some(Entry::Unreadable));
        say(format_args!("cannot read {file:?}: it keeps changing"));
    }
    Ok(())
}

fn files_left(report: &Report<Check>) -> String {
    let scanning = report.unfinished.iter().any(|left| left.key.0 == Path::new(ROOT));
    let files = report.unfinished.len() - usize::from(scanning);
    let at_least = if scanning { "at least " } else { "" };
    let plural = if files == 1 { "" } else { "s" };
    format!("{at_least}{files} file{plural} left")
}
