//! Changes during a watch that have no event.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use rustix::process::Signal;

use crate::sandbox::{Sandbox, WATCH, eventually, exited};

/// A process that keeps `dir/mapped` mapped. It is in Python, since `mmap` in Rust needs `unsafe`.
struct Mapping(Child);

impl Mapping {
    fn new(sandbox: &Sandbox) -> Self {
        const SCRIPT: &str = "
import mmap, sys
with open(sys.argv[1], 'r+b') as file, mmap.mmap(file.fileno(), 0) as memory:
    for line in sys.stdin:
        memory[0] = ord(line[0])
        print(flush=True)
";
        let mut python = Command::new("python3");
        python.args(["-c", SCRIPT]).arg(sandbox.path("dir/mapped"));
        Self(python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("python3 starts"))
    }

    fn write(&mut self, letter: char) {
        writeln!(self.0.stdin.as_mut().unwrap(), "{letter}").unwrap();
        let mut done = String::new();
        BufReader::new(self.0.stdout.as_mut().unwrap()).read_line(&mut done).unwrap();
        assert_eq!(done, "\n");
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // It ends with its input, which this closes.
        let _ = self.0.wait();
    }
}

/// Only the first write to a mapped page changes the file's times. This makes that write.
fn with_a_written_mapping() -> (Sandbox, Mapping) {
    let sandbox = Sandbox::with(&["mapped"]);
    let mut mapping = Mapping::new(&sandbox);
    mapping.write('1');
    // The program does not trust the times of a file that has just changed.
    let written = fs::metadata(sandbox.path("dir/mapped")).unwrap().modified().unwrap();
    eventually("the write is old", || written.elapsed().is_ok_and(|age| age.as_millis() > 100));
    (sandbox, mapping)
}

#[test]
fn the_end_of_a_watch_includes_a_second_write_through_one_mapping() {
    let (sandbox, mut mapping) = with_a_written_mapping();
    let running = sandbox.watch();
    mapping.write('2');
    running.signal(Signal::TERM);
    exited(0, &running.wait());
    assert_eq!(sandbox.read("dir/SUMS"), sandbox.truth());
}

#[test]
fn a_running_watch_finds_writes_through_a_mapping() {
    let (sandbox, mut mapping) = with_a_written_mapping();
    let _running = sandbox.start(&format!("{WATCH} --reread 1"));
    for letter in ['2', '3'] {
        sandbox.becomes_true();
        mapping.write(letter);
    }
    sandbox.becomes_true();
}

#[test]
fn a_running_watch_finds_a_write_through_a_hard_link_outside() {
    let sandbox = Sandbox::with(&["linked"]);
    fs::hard_link(sandbox.path("dir/linked"), sandbox.path("outside")).unwrap();
    let _running = sandbox.start(&format!("{WATCH} --reread 1"));
    for edit in ["one", "two"] {
        sandbox.becomes_true();
        sandbox.write("outside", edit);
    }
    sandbox.becomes_true();
}
