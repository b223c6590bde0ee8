//! Turns a hang into a failure.

use std::panic::resume_unwind;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(60);

/// Runs `work` on a thread with this name, and panics if it does or if it never returns.
pub fn watched<R: Send + 'static>(name: &str, work: impl FnOnce() -> R + Send + 'static) -> R {
    let (working, ended) = mpsc::channel::<()>();
    let worker = thread::Builder::new().name(name.to_owned()).spawn(move || {
        let _working = working;
        work()
    });
    let worker = worker.expect("the thread starts");
    if ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
        panic!("{name} hangs");
    }
    worker.join().unwrap_or_else(|panic| resume_unwind(panic))
}
