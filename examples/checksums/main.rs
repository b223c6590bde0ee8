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
//! All use of `requeue` is in this file.

mod args;
mod hash;
mod manifest;
mod output;
mod saver;
mod terminal;
mod tree;
mod watch;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Parser;
use crossbeam_channel::select_biased;
use indicatif::ProgressBar;
use requeue::{
    AddError, AddOptions, Backoff, BoxError, Failure, Outcome, Queue, Report, RunContext,
    StopToken, ThreadPool,
};
use rustix::fs::Stat;

use args::Args;
use hash::Hashed;
use manifest::{Entry, Manifest};
use output::Output;
use saver::Saver;
use terminal::{INTERRUPTED, say};
use tree::{Found, ROOT, Tree};
use watch::{Change, Watch};

/// The key: a path to look at, starting from DIR.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Check(PathBuf);

/// The priority of a path that the watcher reported.
const EDITED: i32 = 2;
/// The priority of a path inside a folder that the watcher reported.
const IN_EDITED_FOLDER: i32 = 1;
/// The priority of a scan of the whole folder.
const BACKLOG: i32 = 0;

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
    let manifest = Manifest::default();
    let job = Job { queue, tree, manifest, output: &output, watch, finish };
    job.add_now(ROOT.into(), BACKLOG)?;

    let bar = ProgressBar::no_length();
    let root_failure = OnceLock::new();
    let mut pool = ThreadPool::builder(&job.queue)
        .max_retries(3)
        .stop_on(&abort)
        // Once its feed has returned, a pool runs until the queue is idle, and ends.
        .feed(|stopping| job.add_changes(stopping))
        // A routine has its own thread, so it does not wait for workers that hash large files.
        // If it fails, the pool stops.
        .routine("saver", |stopping| {
            while !stopping.wait_timeout(TICK) {
                job.tree.check_in_place()?;
                if let Some(saver) = &mut saver {
                    saver.poll(&job.manifest);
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
            (Check(path), Outcome::GaveUp(failure)) => {
                job.manifest.set(path, Some(Entry::Unreadable));
                bar.suspend(|| say(format_args!("cannot read {path:?}: {failure}")));
            }
            _ => {}
        });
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
    let text = job.manifest.text().context("some files were never read")?;
    match &mut saver {
        Some(saver) => saver.save(&text)?,
        None => output.write(&text)?,
    }
    Ok(ExitCode::from(u8::from(job.manifest.has_unreadable())))
}

/// What the handler and the routines share. `run` blocks, so they can borrow it.
struct Job<'a> {
    queue: Queue<Check>,
    tree: Tree,
    manifest: Manifest,
    output: &'a Output,
    watch: Option<Watch>,
    finish: StopToken,
}

impl Job<'_> {
    /// The handler. Only a path's own run changes its line, so one run per key is all the ordering
    /// that is needed. A folder's run adds keys for the paths beneath it.
    fn check(&self, path: &Path, ctx: &RunContext<Check>) -> Result<(), Failure> {
        // Before looking, so that if a folder above moves away now, its run finds this path.
        self.manifest.announce(path);
        // What used to be beneath this path may be gone, and no event says so for each file.
        let priority = ctx.priority().min(IN_EDITED_FOLDER);
        for known in self.manifest.beneath(path) {
            self.add_now(known, priority)?;
        }
        let hashed = match self.tree.look(path)? {
            Found::Folder => self.scan(path, priority, ctx).map(|()| None)?,
            Found::File(file) if !self.output.is_output(path, &file) => {
                self.read(path, &file, ctx)?
            }
            _ => None,
        };
        self.manifest.set(path, hashed.map(Entry::Hashed));
        Ok(())
    }

    fn scan(&self, top: &Path, priority: i32, ctx: &RunContext<Check>) -> Result<(), Failure> {
        let mut to_list = vec![top.to_owned()];
        while let Some(folder) = to_list.pop() {
            if ctx.should_stop() {
                return Err("interrupted".into());
            }
            // Watched first and listed second, so that a new file is either listed or reported.
            if let Some(watch) = &self.watch {
                watch.add(&self.tree, &folder)?;
            }
            match self.tree.list(&folder) {
                Ok((files, folders)) => {
                    to_list.extend(folders);
                    for file in files.into_iter().filter(|file| !self.is_own(file)) {
                        self.add_now(file, priority)?;
                    }
                }
                Err(error) if folder == top => return Err(error.into()),
                // As a key of its own, the folder has its own retries and holds nothing else up.
                Err(_) => self.add_now(folder, priority)?,
            }
        }
        Ok(())
    }

    fn read(
        &self,
        path: &Path,
        found: &Stat,
        ctx: &RunContext<Check>,
    ) -> Result<Option<Hashed>, Failure> {
        let old = self.manifest.hashed(path);
        if ctx.priority() < EDITED && old.is_some_and(|old| old.holds_for(found)) {
            return Ok(old);
        }
        let Some(file) = self.tree.open_file(path)? else { return Ok(None) };
        let new = Hashed::of(&file, || ctx.should_stop())?;
        let changed = old.is_none_or(|old| old.digest != new.digest);
        if changed && found.st_nlink > 1 && self.watch.is_some() && !self.finish.is_stopped() {
            // The file has other names, and an edit is reported under only one. A scan finds them.
            self.queue.add_with(Check(ROOT.into()), AddOptions::new().priority(BACKLOG))?;
        }
        Ok(Some(new))
    }

    /// The feed. During a watch, it adds a key for each change until a signal comes.
    fn add_changes(&self, stopping: &StopToken) -> Result<(), BoxError> {
        let Some(watch) = &self.watch else { return Ok(()) };
        let mut went_first = HashSet::new();
        loop {
            let change = select_biased! {
                recv(stopping.receiver()) -> _ => return Ok(()),
                recv(self.finish.receiver()) -> _ => break,
                recv(watch.changes) -> change => change?,
            };
            match change {
                Change::At(path) if self.is_own(&path) => {}
                Change::At(path) => {
                    // Priorities are strict, so files that never stop changing could keep every
                    // worker busy. While other keys wait, each path goes first only once.
                    if self.queue.stats().ready == 0 {
                        went_first.clear();
                    }
                    let priority = if went_first.insert(path.clone()) { EDITED } else { BACKLOG };
                    self.queue.add_with(Check(path), AddOptions::new().priority(priority))?;
                }
                Change::Unknown => self.add_now(ROOT.into(), BACKLOG)?,
            }
        }
        say("finishing; press Ctrl-C again to stop at once");
        // The last event may still be on its way. A scan finds the edit, and hashes nothing else.
        Ok(self.add_now(ROOT.into(), BACKLOG)?)
    }

    /// Adds a key with a delay of zero, which skips the debounce.
    fn add_now(&self, path: PathBuf, priority: i32) -> Result<(), AddError<Check>> {
        self.manifest.announce(&path);
        let now = AddOptions::new().after(Duration::ZERO).priority(priority);
        self.queue.add_with(Check(path), now).map(drop)
    }

    fn is_own(&self, path: &Path) -> bool {
        self.output.owns(&self.tree.path.join(path))
    }
}

fn files_left(report: &Report<Check>) -> String {
    let scanning = report.unfinished.iter().any(|left| left.key.0 == Path::new(ROOT));
    let files = report.unfinished.len() - usize::from(scanning);
    let at_least = if scanning { "at least " } else { "" };
    let plural = if files == 1 { "" } else { "s" };
    format!("{at_least}{files} file{plural} left")
}
