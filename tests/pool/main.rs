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
mod checks;
mod context;
mod endings;
mod failure;
mod finishing;
mod hooks;
mod kit;
mod own_threads;
mod resizing;
mod retries;
mod routines;
mod settings;
mod stop_races;
mod stop_token;
#[cfg(target_os = "linux")]
mod threads;
mod worker_state;
mod workers;
