//! The queue's rules, one module for each subject.

#[cfg(target_os = "linux")]
#[path = "../support/procfs.rs"]
mod procfs;
#[path = "../support/rig.rs"]
mod rig;
#[path = "../support/watchdog.rs"]
mod watchdog;

mod add_all;
mod after_failure;
mod backoff;
#[cfg(target_os = "linux")]
mod blocking;
mod capacity;
mod closing;
mod cooldown;
mod debounce;
mod debug;
mod delays;
mod enqueuer;
mod fairness;
mod group_capacity;
mod group_settings;
mod grouped;
mod groups;
mod inspection;
mod interruption;
mod keeping_up;
mod keyed;
mod keys;
mod merge_with;
mod merging;
mod object_key;
mod pausing;
mod postpone;
mod priority;
mod rates;
mod real_time;
mod real_time_controls;
mod remove;
mod reschedule;
mod restore;
mod retries;
mod retry_group;
mod retry_turns;
mod set_priority;
mod settings;
mod strict_backoff;
mod tickets;
mod track;
mod waits;

use std::time::Duration;

use requeue::Task;

use rig::{HOUR, Key, ZERO, ms, secs};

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

/// For each of the `VERDICTS`, how long an add has to wait after the run.
const HOLDS: [Duration; 6] = [ZERO, ZERO, ms(5), HOUR, secs(1), ms(5)];
