//! A child process that does not outlive its test.

use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{fs, thread};

#[cfg(unix)]
use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

pub const WATCHDOG: Duration = Duration::from_secs(60);

/// Asks until `check` has an answer. There is no other way to wait for another process's effects.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(answer) = check() {
            return answer;
        }
        assert!(began.elapsed() < WATCHDOG, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5) + began.elapsed() / 20);
    }
}

#[derive(Debug)]
pub struct Process {
    child: Child,
    /// Standard output and standard error together.
    output: NamedTempFile,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let stream = || output.as_file().try_clone().unwrap();
        match command.stdout(stream()).stderr(stream()).spawn() {
            Ok(child) => Self { child, output },
            Err(error) => panic!("cannot start {:?}: {error}", command.get_program()),
        }
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.output).unwrap()).into_owned()
    }

    /// Waits for a whole line that contains `text`, and returns the rest of it.
    #[track_caller]
    pub fn line_after(&self, text: &str) -> String {
        eventually(text, || {
            let output = self.output();
            Some(output.split_once(text)?.1.split_once('\n')?.0.to_owned())
        })
    }

    #[cfg(unix)]
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually("the process to end", || self.child.try_wait().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if it has ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            let output = self.output();
            let lines: Vec<_> = output.lines().collect();
            let last = lines[lines.len().saturating_sub(30)..].join("\n");
            eprintln!("--- process {} ended with:\n{last}", self.child.id());
        }
    }
}
