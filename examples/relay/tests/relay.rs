//! Starts the program.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use rustix::process::Signal;
use test_support::example::example;
use test_support::process::Process;

use crate::server::{Database, PASSWORD};

/// Longer than any test, so a test that passes with it has not waited for a lease to run out.
pub const LONG_LEASE: u16 = 3600;
pub const SHORT_LEASE: u16 = 2;

pub fn command(arguments: &[&str]) -> Command {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| example("relay"));
    let mut command = Command::new(&*PROGRAM);
    command.args(arguments).env_remove("RUST_LOG").env_remove("PGPASSWORD");
    command
}

pub fn start(source: Database, target: Database, lease: u16) -> Process {
    start_as("relay", source, target, lease)
}

pub fn start_as(role: &str, source: Database, target: Database, lease: u16) -> Process {
    let (from, to, lease) = (source.url_for(role), target.url_for(role), lease.to_string());
    Process::start(&mut command(&["--from", &from, "--to", &to, "--lease", &lease]))
}

/// Checks that it ends well at SIGTERM, and returns all that it printed.
#[track_caller]
pub fn stop(mut relay: Process) -> String {
    relay.signal(Signal::TERM);
    assert_eq!(relay.wait().code(), Some(0));
    let output = relay.output();
    assert!(output.contains("stopped with"), "{output}");
    assert!(!output.contains(PASSWORD) && !output.contains("panicked"), "{output}");
    output
}
