//! Runs the `checksums` example on real files, and judges it by the real `sha256sum`.

#![cfg(target_os = "linux")]

#[path = "../support/example.rs"]
mod example;
mod interrupts;
mod listing;
mod output;
#[path = "../support/process.rs"]
#[allow(dead_code, reason = "only its wait is used here")]
mod process;
mod sandbox;
mod watching;
