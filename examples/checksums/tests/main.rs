//! Runs the `checksums` example on real files, and judges it by the real `sha256sum`.

#![cfg(target_os = "linux")]

mod interrupts;
mod listing;
mod output;
mod sandbox;
mod watching;

use test_support::{example, process};
