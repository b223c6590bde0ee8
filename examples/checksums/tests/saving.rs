//! When `--watch` writes FILE, and when it does not.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use rustix::process::Signal;

use crate::sandbox::{Running, Sandbox, WATCH, eventually, exited, names};

#[test]
fn large_files_that_never_stop_changing_hold_nothing_up() {
    let sandbox = Sandbox::with(&["leaving/old"]);
    sandbox.write("arriving/new", "new");
    let mut command = sandbox.command(&format!("{WATCH} --workers 1"));
    let running = Running::start(command.env("RUST_LOG", "requeue=debug"));
    sandbox.becomes_true();

    // Together they take longer to hash than the longest debounce, so one is always ready.
    let logs = [0, 1, 2, 3].map(|n| File::create(sandbox.path(format!("dir/log{n}"))).unwrap());
    let (_until_the_test_ends, ended) = mpsc::channel::<()>();
    thread::spawn(move || {
        while ended.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout) {
            logs.iter().for_each(|log| log.write_all_at(b"more", 128 << 20).unwrap());
        }
    });
    eventually("the logs are being hashed", || running.stderr().contains("log3"));
    sandbox.rename("arriving", "dir/arrived");
    sandbox.rename("dir/leaving", "left");
    eventually("both moves are listed", || {
        names(&sandbox.read("dir/SUMS")) == ["arrived/new", "log0", "log1", "log2", "log3"]
    });
}

#[test]
fn an_edit_is_saved_once_the_folder_of_the_file_is_back() {
    let sandbox = Sandbox::with(&["a"]);
    sandbox.write("out/SUMS", "old");
    let running = sandbox.start("dir --output out/SUMS --watch");
    eventually("it is saved", || sandbox.read("out/SUMS") == sandbox.truth());
    sandbox.rename("out", "away");
    sandbox.write("dir/a", "edited");
    eventually("it says so", || running.stderr().contains("cannot write"));
    sandbox.rename("away", "out");
    eventually("it is saved again", || sandbox.read("out/SUMS") == sandbox.truth());
    eventually("it says so", || running.stderr().ends_with("is up to date again\n"));
    assert_eq!(running.stderr().lines().count(), 2, "{}", running.stderr());
}

#[test]
fn a_watch_fails_if_its_last_save_does() {
    let sandbox = Sandbox::with(&["a"]);
    sandbox.write("out/SUMS", "old");
    let running = sandbox.start("dir --output out/SUMS --watch");
    eventually("it is saved", || sandbox.read("out/SUMS") == sandbox.truth());
    sandbox.rename("out", "away");
    running.signal(Signal::TERM);
    exited(1, &running.wait());
}

#[test]
fn a_file_that_is_deleted_or_overwritten_is_written_again() {
    let sandbox = Sandbox::with(&["a"]);
    let _running = sandbox.watch();
    sandbox.remove("dir/SUMS");
    sandbox.becomes_true();
    sandbox.write("dir/SUMS", "wrong");
    sandbox.becomes_true();
}

#[test]
fn an_edit_that_changes_nothing_writes_nothing() {
    let sandbox = Sandbox::with(&["touched"]);
    let running = Running::start(sandbox.command(WATCH).env("RUST_LOG", "requeue=debug"));
    sandbox.becomes_true();
    // Held open, so that no later file can get its inode number.
    let first = File::open(sandbox.path("dir/SUMS")).unwrap();
    for _ in 0..8 {
        let logged = running.stderr().len();
        sandbox.shell("touch dir/touched");
        eventually("it is checked", || running.stderr()[logged..].contains("touched"));
    }
    running.signal(Signal::TERM);
    exited(0, &running.wait());
    let last = fs::metadata(sandbox.path("dir/SUMS")).unwrap();
    assert_eq!(last.ino(), first.metadata().unwrap().ino());
}
