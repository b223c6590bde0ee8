//! Signals, and output that nobody reads.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use rustix::fs::{Mode, OFlags};
use rustix::process::Signal;
use test_support::process::Process;

use crate::{FAST, Home, PROGRAM, requests};

const SLOW: &str = "--state state.json --rate 1";
const CLOSED_STDERR: &str = r#"mkfifo pipe; exec 3<>pipe 2>pipe 3<&-; exec "$@""#;

/// Starts the example from a shell `script`, where it is `"$@"`.
fn start_from_shell(home: &Home, script: &str, args: &str) -> Process {
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh"]).arg(&*PROGRAM).args(args.split_whitespace());
    Process::start(shell.current_dir(&home.0).env_remove("RUST_LOG"))
}

#[test]
fn under_nohup_it_goes_on_after_a_hangup() {
    let home = Home::new();
    let args = "--state state.json --rate 50 --retry-after 0";
    let mut process = start_from_shell(&home, r#"exec nohup "$@""#, args);
    process.line_after("worker-");
    process.signal(Signal::HUP);
    assert!(process.wait().success());
    home.assert_accounted_for(&requests(&process));
}

#[test]
fn with_stderr_closed_two_signals_end_it_and_nothing_is_delivered_twice() {
    let home = Home::new();
    let mut process = start_from_shell(&home, CLOSED_STDERR, SLOW);
    process.line_after("worker-");
    process.signal(Signal::INT);
    process.signal(Signal::TERM);
    assert_eq!(process.wait().code(), Some(0));
    let mut log = requests(&process);
    log.extend(home.run(&format!("{FAST} --retry-after 0")));
    home.assert_accounted_for(&log);
}

#[test]
fn with_stderr_closed_an_error_is_still_status_1() {
    let home = Home::new();
    assert_eq!(start_from_shell(&home, CLOSED_STDERR, "--state .").wait().code(), Some(1));
}

#[test]
fn a_second_signal_ends_it_even_if_it_is_stuck_on_a_full_pipe() {
    let home = Home::new();
    let path = home.0.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let pipe = rustix::fs::open(&path, flags, Mode::empty()).unwrap();
    while rustix::io::write(&pipe, b".").is_ok() {}

    let mut process = start_from_shell(&home, r#"exec "$@" 2>pipe"#, SLOW);
    process.line_after("worker-");
    process.signal(Signal::INT);
    process.signal(Signal::TERM);
    assert!(process.wait().signal().is_some());
}
