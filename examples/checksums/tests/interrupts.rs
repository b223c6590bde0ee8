//! What Ctrl-C and SIGTERM do.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::Signal;

use crate::sandbox::{Running, Sandbox, WATCH, eventually, exited, text};

#[test]
fn ctrl_c_stops_in_the_middle_of_a_file_and_counts_what_is_left() {
    let sandbox = Sandbox::with(&[]);
    sandbox.write("SUMS", "old");
    for file in ["dir/a", "dir/b", "dir/c"] {
        sandbox.huge(file);
    }
    for args in ["dir --workers 1", "dir --workers 1 --output SUMS"] {
        let running = sandbox.start(args);
        running.hashing();
        running.signal(Signal::INT);
        let output = running.wait();
        assert_eq!(exited(130, &output), "");
        assert_eq!(text(&output.stderr), "checksums: interrupted, 3 files left\n");
    }
    assert_eq!(sandbox.read("SUMS"), "old");
    assert_eq!(sandbox.names_in("."), ["SUMS", "dir"]);
}

#[test]
fn ctrl_c_stops_a_write_that_nobody_reads() {
    let sandbox = Sandbox::with(&[]);
    // Long names make a manifest of over a megabyte, which no buffer on the way can hold.
    let folder = vec!["x".repeat(250); 12].join("/");
    for file in 0..400 {
        sandbox.write(format!("dir/{folder}/{file}"), "");
    }
    let (mut reader, writer) = UnixStream::pair().unwrap();
    reader.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let running = Running::start_with(&mut sandbox.command("dir"), |command| {
        command.stdout(OwnedFd::from(writer))
    });
    reader.read_exact(&mut [0]).unwrap();
    running.signal(Signal::INT);
    exited(130, &running.wait());
}

#[test]
fn a_watch_includes_an_edit_whose_event_it_has_not_seen() {
    for signal in [Signal::INT, Signal::TERM] {
        let sandbox = Sandbox::with(&["edited", "deleted", "silent"]);
        // Other events may win their race with the signal, but an edit through this link has none.
        std::fs::hard_link(sandbox.path("dir/silent"), sandbox.path("outside")).unwrap();
        let running = sandbox.watch();
        running.while_frozen(|| {
            sandbox.write("dir/edited", "EDITED");
            sandbox.write("outside", "SILENT");
            sandbox.remove("dir/deleted");
            sandbox.write("dir/new/folder/file", "new");
            running.signal(signal);
        });
        exited(0, &running.wait());
        assert_eq!(sandbox.read("dir/SUMS"), sandbox.truth());
        assert_eq!(sandbox.names_in("dir"), ["SUMS", "edited", "new", "silent"]);
    }
}

/// Starts a watch whose first scan cannot end, and asks it to finish.
fn finishing_a_first_scan() -> (Sandbox, Running) {
    let sandbox = Sandbox::with(&["a", "b"]);
    sandbox.write("SUMS", "old");
    sandbox.huge("dir/endless");
    let running = sandbox.start("dir --output SUMS --watch --workers 2");
    running.hashing();
    running.signal(Signal::TERM);
    eventually("it says so", || running.stderr().contains("finishing"));
    (sandbox, running)
}

#[test]
fn a_watch_finishes_its_first_scan() {
    let (sandbox, running) = finishing_a_first_scan();
    // Frozen, or it could finish with the file truncated and not yet written.
    running.while_frozen(|| sandbox.write("dir/endless", "short after all"));
    exited(0, &running.wait());
    assert_eq!(sandbox.read("SUMS"), sandbox.truth());
}

#[test]
fn a_second_signal_stops_a_watch_without_a_partial_manifest() {
    let (sandbox, mut running) = finishing_a_first_scan();
    eventually("it stops", || {
        running.signal(Signal::INT);
        running.has_ended()
    });
    let output = running.wait();
    exited(130, &output);
    assert!(text(&output.stderr).ends_with(" left\n"), "{output:?}");
    assert_eq!(sandbox.read("SUMS"), "old");
}

#[test]
fn under_nohup_a_hangup_changes_nothing() {
    let sandbox = Sandbox::with(&["a"]);
    let mut nohup = Command::new("nohup");
    nohup.arg(sandbox.command(WATCH).get_program()).args(WATCH.split(' '));
    let mut running = Running::start(nohup.current_dir(sandbox.path(".")).stdin(Stdio::null()));
    sandbox.becomes_true();
    running.signal(Signal::HUP);
    // Twice, because a watch that is finishing could still include the first edit.
    for edit in ["one", "two"] {
        sandbox.write("dir/a", edit);
        sandbox.becomes_true();
    }
    assert!(!running.has_ended());
    assert_eq!(running.stderr(), "");
}

#[test]
fn signals_end_it_even_if_nobody_reads_its_messages() {
    for closed in [true, false] {
        for args in ["dir", WATCH] {
            let (reader, mut writer) = UnixStream::pair().unwrap();
            if closed {
                drop(reader);
            } else {
                // Filled, so that the program's first message blocks.
                writer.set_nonblocking(true).unwrap();
                while writer.write(&[0; 4096]).is_ok() {}
                writer.set_nonblocking(false).unwrap();
            }
            let sandbox = Sandbox::with(&[]);
            sandbox.huge("dir/endless");
            let mut running = Running::start_with(&mut sandbox.command(args), |command| {
                command.stderr(OwnedFd::from(writer))
            });
            running.hashing();
            eventually("it stops", || {
                running.signal(Signal::INT);
                running.has_ended()
            });
            exited(130, &running.wait());
        }
    }
}
