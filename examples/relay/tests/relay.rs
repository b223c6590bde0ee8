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
pub const OVERWRITE: &[&str] = &["--overwrite-target"];

pub fn command(arguments: &[&str]) -> Command {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| example("relay"));
    let mut command = Command::new(&*PROGRAM);
    // No PG* variable, and no file in a home folder.
    command.args(arguments).env_clear().env("HOME", "/dev/null");
    command
}

pub fn start(source: Database, target: Database, lease: u16) -> Process {
    start_as("relay", source, target, lease)
}

pub fn start_as(role: &str, source: Database, target: Database, lease: u16) -> Process {
    let (from, to, lease) = (source.url_for(role), target.url_for(role), lease.to_string());
    Process::start(&mut command(&["--from", &from, "--to", &to, "--lease", &lease]))
}

pub fn start_with(source: Database, target: Database, flags: &[&str]) -> Process {
    let (from, to, lease) = (source.url(), target.url(), LONG_LEASE.to_string());
    Process::start(command(&["--from", &from, "--to", &to, "--lease", &lease]).args(flags))
}

/// Runs a relay until the target is in step.
#[track_caller]
pub fn copy(source: Database, target: Database, flags: &[&str]) -> String {
    let relay = start_with(source, target, flags);
    relay.line_after("holding 16 shard(s)");
    target.wait_to_equal(source);
    stop(relay)
}

/// Checks that a relay is refused for `why`, and leaves both databases as they were.
#[track_caller]
pub fn assert_refused_harmlessly(source: Database, target: Database, flags: &[&str], why: &str) {
    let before = [source, target].map(|database| database.dump(&[]));
    assert_fails(command(&["--from", &source.url(), "--to", &target.url()]).args(flags), why);
    assert!(
        before == [source, target].map(|database| database.dump(&[])),
        "a database has changed"
    );
}

/// Checks that it ends well at SIGTERM, and returns all that it printed.
#[track_caller]
pub fn stop(mut relay: Process) -> String {
    relay.signal(Signal::TERM);
    assert_eq!(relay.wait().code(), Some(0));
    let output = relay.output();
    assert!(output.contains("stopped with"), "{output}");
    // The rows of a lease that has ended are the next holder's, and are not lost.
    assert!(!output.contains("left behind"), "{output}");
    assert!(!output.contains(PASSWORD) && !output.contains("panicked"), "{output}");
    output
}

/// Checks that it exits with 1, and with one line that has `why` and no password.
#[track_caller]
pub fn assert_fails(command: &mut Command, why: &str) {
    let mut relay = Process::start(command);
    assert_eq!(relay.wait().code(), Some(1));
    let output = relay.output();
    assert!(output.contains(why) && output.lines().count() == 1, "{output}");
    assert!(!output.contains(PASSWORD), "{output}");
}
