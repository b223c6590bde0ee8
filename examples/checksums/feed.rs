//! Where keys come from: the watcher's events, the rereads, and the scans that end a run.

use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, Instant};

use crossbeam_channel::select_biased;
use requeue::{AddOptions, BoxError, StopToken, TicketError, WaitError};

use super::TICK;
use super::job::{BACKLOG, Check, EDITED, Job};
use super::terminal::say;
use super::tree::ROOT;
use super::watch::{Change, Watch};

/// The pause before each scan that checks the result, in milliseconds. The first outlasts a tick of
/// the file system's clock. The later ones let a short burst of changes pass.
const PAUSES: [u64; 6] = [50, 100, 200, 400, 800, 1600];

/// The pause between rereads is at least this many times as long as the last one took.
const REST: u32 = 10;

/// The feed. When it returns, the manifest is true, or `job.changes` says where it may not be.
pub fn feed(job: &Job, stopping: &StopToken) -> Result<(), BoxError> {
    if let Some(watch) = &job.watch {
        add_events(job, watch, stopping)?;
        if stopping.is_stopped() {
            return Ok(());
        }
        say("finishing; press Ctrl-C again to stop at once");
        // A write through `mmap` can leave no event and no new stamp, so every file is read again.
        job.begin_ending();
        job.add_now(ROOT.into(), BACKLOG)?;
    }
    match scan_until_still(job, stopping) {
        Err(error) if error.is::<WaitError>() && stopping.is_stopped() => Ok(()),
        result => result,
    }
}

/// Adds a key for each change, until a signal comes.
fn add_events(job: &Job, watch: &Watch, stopping: &StopToken) -> Result<(), BoxError> {
    let mut went_first = HashSet::new();
    loop {
        let change = select_biased! {
            recv(stopping.receiver()) -> _ => return Ok(()),
            recv(job.finish.receiver()) -> _ => return Ok(()),
            recv(watch.changes) -> change => change?,
        };
        match change {
            Change::At(path) if job.is_own(&path) => {}
            Change::At(path) => {
                // Priorities are strict, so files that never stop changing could keep every
                // worker busy. While other keys wait, each path goes first only once.
                if job.queue.stats().ready == 0 {
                    went_first.clear();
                }
                let priority = if went_first.insert(path.clone()) { EDITED } else { BACKLOG };
                job.queue.add_with(Check(path), AddOptions::new().priority(priority))?;
            }
            Change::Unknown => job.add_now(ROOT.into(), BACKLOG)?,
        }
    }
}

/// Scans again until a scan finds no change. Each hashes only the files that have a new stamp.
fn scan_until_still(job: &Job, stopping: &StopToken) -> Result<(), BoxError> {
    job.queue.wait_idle()?;
    for pause in PAUSES {
        if stopping.wait_timeout(Duration::from_millis(pause)) {
            break;
        }
        job.changes.begin_comparing();
        job.add_now(ROOT.into(), BACKLOG)?;
        job.queue.wait_idle()?;
        if job.changes.is_empty() {
            break;
        }
    }
    Ok(())
}

/// A routine of a watch. It finds the changes that have no event: those made through `mmap`,
/// through a hard link outside DIR, by a mount, or from another machine.
pub fn reread(job: &Job, least_pause: Duration, stopping: &StopToken) -> Result<(), BoxError> {
    let is_over = || stopping.is_stopped() || job.finish.is_stopped();
    // One key at a time, so that edits find a short queue and free workers.
    let check = |path: &Path| {
        let now = AddOptions::new().after(Duration::ZERO).priority(BACKLOG);
        let ticket = job.queue.add_tracked(Check(path.into()), now)?;
        // A failure is reported by `on_finish`, like any other.
        while matches!(ticket.wait_timeout(TICK), Err(TicketError::Timeout)) && !is_over() {}
        Ok::<_, BoxError>(())
    };

    // The first scan counts as the first reread.
    let mut began = Instant::now();
    while !job.manifest.is_complete() && !stopping.wait_timeout(TICK) {}
    while !stopping.wait_timeout(least_pause.max(began.elapsed() * REST)) && !is_over() {
        began = Instant::now();
        check(Path::new(ROOT))?;
        for path in job.manifest.beneath(Path::new(ROOT)).into_iter().take_while(|_| !is_over()) {
            *job.rereading.lock() = Some(path.clone());
            check(&path)?;
        }
        *job.rereading.lock() = None;
    }
    Ok(())
}
