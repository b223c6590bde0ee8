//! Faults in the code that users give the library, and threads that the system refuses.
//!
//! A `scenario` checks afterwards that nothing hung, no key was lost, no
//! thread is left and every key was dropped exactly once.

// Threads are found in /proc.
#![cfg(target_os = "linux")]

#[path = "../support/procfs.rs"]
mod procfs;
#[path = "../support/stack.rs"]
mod stack;
#[path = "../support/watchdog.rs"]
mod watchdog;

mod add_all;
mod batches;
mod bisecting;
mod callbacks;
mod collecting;
mod destructors;
mod each_call;
mod failed_keys;
mod failures;
mod group;
mod group_traits;
mod key;
mod key_traits;
mod logger;
mod merging;
mod overdue;
mod own_threads;
mod reentry;
mod refused_keys;
mod refused_threads;
mod reinit;
mod reporting;
mod scene;
mod sources;
mod sweeps;
mod tour;
