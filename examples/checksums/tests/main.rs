//! Runs the `checksums` example on real files, and judges it by the real `sha256sum`.

#![cfg(target_os = "linux")]

mod changing;
mod empty;
mod interrupts;
mod listing;
mod moving;
mod output;
mod sandbox;
mod saving;
mod silent;
mod watching;

use test_support::{example, process};
