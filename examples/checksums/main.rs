//! Hashes every regular file under a folder, and writes a manifest that `sha256sum -c` accepts.
//!
//! ```text
//! cargo run --release --example checksums -- DIR [--output FILE] [--workers N] [--watch]
//! ```
//!
//! A key is a path, and its run makes the manifest true for that path, whatever is there now. The
//! queue merges a burst of edits into one run, never lets two threads work on one path, and runs a
//! path again if it changed meanwhile. `RUST_LOG=requeue=debug` shows each run.

mod hash;
mod manifest;
mod output;
mod tree;
mod watch;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use indicatif::ProgressBar;
use requeue::{AddOptions, Backoff, Outcome, Queue, Report, StopToken, ThreadPool};

use manifest::Entry;
use output::Output;
use tree::Tree;
use watch::Watch;

/// Writes the SHA-256 of every regular file under DIR, in the format of sha256sum.
#[derive(Parser)]
#[command(name = "checksums")]
struct Args {
    /// The folder to hash; symlinks and special files in it are skipped
    dir: PathBuf,
    /// Write the manifest to FILE instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How many files to hash at once [default: one for each core]
    #[arg(long, value_name = "N")]
    workers: Option<usize>,
    /// Keep FILE up to date until Ctrl-C or SIGTERM
    #[arg(long, requires = "output")]
    watch: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Job {
    /// Make the manifest true for this path.
    Check(PathBuf),
    /// Replace FILE, while watching.
    Save,
}

/// The priority of a path that the watcher reported.
const EDITED: i32 = 2;
/// The priority of a path inside a folder that the watcher reported.
const IN_EDITED_FOLDER: i32 = 1;
/// The priority of a scan of the whole folder.
const BACKLOG: i32 = 0;

/// The exit status that shells give to a program ended by Ctrl-C.
const INTERRUPTED: u8 = 130;

fn main() -> ExitCode {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("off"));
    run(&Args::parse()).unwrap_or_else(|error| {
        eprintln!("checksums: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(args: &Args) -> Result<ExitCode> {
    let unreadable_dir = || format!("cannot read {:?}", args.dir);
    let root = args.dir.canonicalize().with_context(unreadable_dir)?;
    root.read_dir().with_context(unreadable_dir)?;
    let output = Output::open(args.output.as_deref())?;
    ensure!(
        !args.watch || matches!(output, Output::File(_)),
        "--watch needs a regular file as its --output"
    );
    let (finish, abort) = stop_on_signals(args.watch)?;
    let watch = args.watch.then(Watch::new).transpose();
    let watch = watch.context("cannot watch for changes")?;

    let queue = Queue::builder()
        .name("checksums")
        .backoff(Backoff::constant(Duration::from_millis(50)))
        .debounce(Duration::from_millis(100), Duration::from_millis(500))
        .build()?;
    let tree = Tree::new(&root, &output, watch.as_ref());
    tree.enqueue(&queue, root.clone(), BACKLOG)?;

    let bar = ProgressBar::no_length();
    let root_failure = OnceLock::new();
    let mut pool = ThreadPool::builder(&queue)
        .max_retries(3)
        .stop_on(&abort)
        // Once its feed has returned, a pool runs until the queue is idle, and ends.
        .feed(|stopping| match &watch {
            Some(watch) => watch.feed(&tree, &queue, &finish, stopping),
            None => Ok(()),
        })
        .routine("progress", |stopping| {
            show_progress(&bar, &tree, stopping);
            Ok(())
        })
        .on_finish(|run| {
            match (run.key, &run.outcome) {
                (Job::Check(path), Outcome::GaveUp(failure)) if *path == root => {
                    root_failure.get_or_init(|| failure.to_string());
                    abort.stop();
                }
                (Job::Check(path), Outcome::GaveUp(failure)) => {
                    tree.manifest.set(path, Some(Entry::Unreadable));
                    let name = tree.manifest.relative(path);
                    bar.suspend(|| eprintln!("checksums: cannot read {name:?}: {failure}"));
                }
                (Job::Save, Outcome::GaveUp(failure)) => eprintln!("checksums: {failure}"),
                _ => {}
            }
            if args.watch && *run.key != Job::Save {
                // Only a closed queue refuses, and then there is nothing more to save.
                let _ = queue.add_with(Job::Save, AddOptions::new().priority(EDITED));
            }
        });
    if let Some(workers) = args.workers {
        pool = pool.workers(workers);
    }
    let report = pool.run(|job, ctx| match job {
        Job::Check(path) => tree.check(path, ctx),
        Job::Save => match tree.manifest.text() {
            Some(text) => Ok(output.write(&text)?),
            None => Ok(()), // The run that completes the manifest asks for another save.
        },
    })?;

    if let Some(failure) = root_failure.get() {
        bail!("{}: {failure}", unreadable_dir());
    }
    if abort.is_stopped() {
        eprintln!("checksums: interrupted, {}", files_left(&report, &root));
        return Ok(ExitCode::from(INTERRUPTED));
    }
    if matches!(output, Output::Stream(_)) {
        // A full pipe blocks the write for as long as its reader likes.
        std::thread::spawn(move || {
            abort.wait();
            std::process::exit(INTERRUPTED.into());
        });
    }
    output.write(&tree.manifest.text().context("some files were never read")?)?;
    Ok(ExitCode::from(u8::from(tree.manifest.has_unreadable())))
}

/// Returns two tokens: the first asks a watch to finish its work, and the second stops at once.
fn stop_on_signals(watching: bool) -> Result<(StopToken, StopToken)> {
    // One request can arrive as two signals: `timeout` signals its child and then the group.
    const ECHO: Duration = Duration::from_millis(500);

    let tokens = (StopToken::new(), StopToken::new());
    let (finish, abort) = tokens.clone();
    let mut first_signal: Option<Instant> = None;
    ctrlc::set_handler(move || match first_signal {
        None if watching => {
            first_signal = Some(Instant::now());
            finish.stop();
            eprintln!("checksums: finishing; press Ctrl-C again to stop at once");
        }
        Some(first) if first.elapsed() < ECHO => {}
        _ => abort.stop(),
    })?;
    Ok(tokens)
}

/// Moves the bar until the first scan is over.
fn show_progress(bar: &ProgressBar, tree: &Tree, stopping: &StopToken) {
    while !tree.manifest.is_complete() && !stopping.wait_timeout(Duration::from_millis(50)) {
        let (read, found) = tree.manifest.progress();
        bar.set_length(found);
        bar.set_position(read);
    }
    bar.finish_and_clear();
}

fn files_left(report: &Report<Job>, root: &Path) -> String {
    let (mut files, mut scanning) = (0, false);
    for unfinished in &report.unfinished {
        match &unfinished.key {
            Job::Check(path) if path == root => scanning = true,
            Job::Check(_) => files += 1,
            Job::Save => {}
        }
    }
    let at_least = if scanning { "at least " } else { "" };
    let plural = if files == 1 { "" } else { "s" };
    format!("{at_least}{files} file{plural} left")
}
