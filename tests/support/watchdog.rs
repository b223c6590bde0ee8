//! Turns a test that hangs into a test that fails.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(30);

/// Ends the process, naming the test, unless it is dropped in time.
#[must_use]
pub struct Watchdog(Sender<()>);

impl Watchdog {
    pub fn start() -> Self {
        let (alive, dropped) = mpsc::channel();
        let test = thread::current().name().unwrap_or("a test").to_owned();
        thread::spawn(move || {
            if dropped.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                // The harness would capture `eprintln!`, and never get to show it.
                let _ = writeln!(std::io::stderr(), "\n{test} hangs");
                std::process::exit(1);
            }
        });
        Self(alive)
    }
}

/// Waits for something that another thread is about to do. Needs a `Watchdog`.
pub fn until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        thread::sleep(Duration::from_micros(200));
    }
}
