//! The pool's rules, one module for each subject.

#[cfg(target_os = "linux")]
#[path = "../support/procfs.rs"]
mod procfs;
#[path = "../support/rig.rs"]
mod rig;
#[path = "../support/stack.rs"]
mod stack;
#[path = "../support/watchdog.rs"]
mod watchdog;

mod adding;
mod batch_endings;
mod batch_failures;
mod batches;
mod bisecting;
mod blocked_destructors;
mod checks;
mod context;
mod dead_hosts;
mod endings;
mod failure;
mod finishing;
#[cfg(target_os = "linux")]
mod floods;
#[cfg(target_os = "linux")]
mod gate;
mod groups;
mod hooks;
mod interruption;
mod kit;
mod lingering;
mod own_threads;
mod per_group;
mod reconnecting;
mod repeating;
mod resizing;
mod retries;
mod routines;
#[cfg(target_os = "linux")]
mod saturation;
mod settings;
mod status;
mod stop_races;
mod stop_token;
#[cfg(target_os = "linux")]
mod threads;
mod tickets;
mod wait_times;
#[cfg(target_os = "linux")]
mod wake_ups;
mod worker_state;
mod workers;
