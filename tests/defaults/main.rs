//! What a program gets from the default settings, through the public API, one module for each topic.

#[path = "../support/rig.rs"]
mod rig;
#[path = "../support/watchdog.rs"]
mod watchdog;

mod bad_rows;
mod collecting;
mod connections;
mod database;
mod dead_hosts;
mod drains;
mod errors;
mod exporter;
mod failed_keys;
mod inits;
mod jobs;
mod merging;
mod periodic;
mod refusals;
#[cfg(target_os = "linux")]
mod resizing;
mod retries;
mod scene;
mod states;
mod sums;
mod told_to_stop;
mod values;
