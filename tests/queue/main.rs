//! The queue's rules, one module for each subject.

#[cfg(target_os = "linux")]
#[path = "../support/procfs.rs"]
mod procfs;
#[path = "../support/rig.rs"]
mod rig;
#[path = "../support/watchdog.rs"]
mod watchdog;

mod backoff;
#[cfg(target_os = "linux")]
mod blocking;
mod capacity;
mod closing;
mod debounce;
mod debug;
mod delays;
mod enqueuer;
mod fairness;
mod inspection;
mod keys;
mod merging;
mod object_key;
mod postpone;
mod priority;
mod rates;
mod real_time;
mod remove;
mod reschedule;
mod retries;
mod settings;
mod waits;

use requeue::Task;

use rig::{HOUR, Key};

type Verdict = fn(Task<Key>);

/// Every way to end a run but `postpone`, which has rules of its own.
const VERDICTS: [Verdict; 6] = [
    Task::done,
    |task| task.requeue_after(HOUR),
    Task::retry,
    |task| task.retry_after(HOUR),
    Task::give_up,
    drop,
];
