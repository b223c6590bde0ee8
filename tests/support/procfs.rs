//! What Linux knows about this process's threads.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::fs;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};

use crate::watchdog::until;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ThreadStatus {
    pub name: String,
    pub asleep: bool,
    pub context_switches: u64,
}

/// `None` once the thread is gone.
fn status(task: &Path) -> Option<ThreadStatus> {
    let name = fs::read_to_string(task.join("comm")).ok()?;
    let status = fs::read(task.join("status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let field = |name| Some(status.lines().find_map(|l| l.strip_prefix(name))?.trim());
    let count = |name| field(name)?.parse::<u64>().ok();
    Some(ThreadStatus {
        name: name.trim_end().to_owned(),
        asleep: field("State:")?.starts_with('S'),
        context_switches: count("voluntary_ctxt_switches:")?
            + count("nonvoluntary_ctxt_switches:")?,
    })
}

/// The threads whose names start with `prefix`, sorted by name.
pub fn threads(prefix: &str) -> Vec<ThreadStatus> {
    let mut found: Vec<_> = fs::read_dir("/proc/self/task")
        .unwrap()
        .filter_map(|task| status(&task.ok()?.path()))
        .filter(|thread| thread.name.starts_with(prefix))
        .collect();
    found.sort();
    found
}

/// Makes the call on a new thread, and returns once it has gone to sleep inside.
#[track_caller]
pub fn blocked<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    let task = Arc::new(OnceLock::new());
    let announce = task.clone();
    let caller = thread::spawn(move || {
        announce.get_or_init(|| fs::canonicalize("/proc/thread-self").unwrap());
        call()
    });
    // Seen asleep twice in one sleep, so that a passing wait for some lock does not count.
    let mut before = None;
    until(|| {
        let now = task.get().and_then(|task| status(task));
        let stayed = now.as_ref().is_some_and(|now| now.asleep) && now == before;
        before = now;
        stayed || caller.is_finished()
    });
    assert!(!caller.is_finished(), "the call did not block");
    caller
}
