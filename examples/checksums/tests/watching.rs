//! `--watch` keeps the manifest true.

use std::fs::{self, File};
use std::io::Write;
use std::thread;
use std::time::Duration;

use rustix::process::Signal;

use crate::sandbox::{Running, Sandbox, WATCH, eventually, exited, names, refused, text};

#[test]
fn follows_files() {
    let sandbox = Sandbox::with(&["edited", "renamed", "deleted", "replaced", "linked"]);
    fs::hard_link(sandbox.path("dir/linked"), sandbox.path("dir/twin")).unwrap();
    let _running = sandbox.watch();
    sandbox.write("dir/created", "new");
    sandbox.write("dir/edited", "EDITED");
    sandbox.rename("dir/renamed", "dir/new\nname");
    sandbox.remove("dir/deleted");
    sandbox.write("draft", "saved as editors do");
    sandbox.rename("draft", "dir/replaced");
    sandbox.becomes_true();

    sandbox.write("dir/linked", "one edit, two names");
    sandbox.becomes_true();
}

#[test]
fn follows_folders_moved_in_out_and_within() {
    let sandbox = Sandbox::with(&["old/deep/a", "leaving/deep/b", "deleted/deep/c", "old.txt"]);
    sandbox.write("arriving/deep/d", "d");
    let _running = sandbox.watch();
    sandbox.rename("dir/old", "dir/new");
    sandbox.rename("dir/leaving", "left");
    sandbox.rename("arriving", "dir/arrived");
    sandbox.remove("dir/deleted");
    sandbox.becomes_true();

    for moved in ["dir/new/deep/a", "dir/arrived/deep/d", "left/deep/b"] {
        sandbox.write(moved, "edited after the move");
    }
    sandbox.becomes_true();
}

#[test]
fn follows_a_path_that_changes_its_kind() {
    let sandbox = Sandbox::with(&["file", "folder/a", "aliased/b", "piped", "linked"]);
    let _running = sandbox.watch();
    for path in ["dir/file", "dir/folder", "dir/piped", "dir/linked"] {
        sandbox.remove(path);
    }
    sandbox.write("dir/file/inside", "now a folder");
    sandbox.write("dir/folder", "now a file");
    sandbox.fifo("dir/piped");
    sandbox.symlink("dir/linked", "folder");
    sandbox.rename("dir/aliased", "dir/real");
    sandbox.symlink("dir/aliased", "real");
    sandbox.becomes_true();
}

#[test]
fn finds_files_made_before_their_folder_was_watched() {
    let sandbox = Sandbox::with(&[]);
    let running = sandbox.watch();
    running.while_frozen(|| sandbox.write("dir/a/b/c/early", "early"));
    sandbox.becomes_true();
    sandbox.write("dir/a/b/c/late", "late");
    sandbox.becomes_true();
}

#[test]
fn scans_again_when_events_are_lost() {
    let sandbox = Sandbox::with(&["a", "b", "edited", "deleted"]);
    let running = sandbox.watch();
    let room = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    running.while_frozen(|| {
        // The kernel merges an event only with the one before it.
        let files = [sandbox.path("dir/a"), sandbox.path("dir/b")];
        for file in files.iter().cycle().take(room.trim().parse().unwrap()) {
            File::open(file).unwrap();
        }
        sandbox.write("dir/edited", "EDITED");
        sandbox.remove("dir/deleted");
        sandbox.write("dir/new/file", "new");
    });
    sandbox.becomes_true();
}

#[test]
fn a_file_that_is_always_being_written_is_listed_and_holds_nothing_up() {
    let sandbox = Sandbox::with(&[]);
    let mut running = sandbox.watch();
    let mut log = File::create(sandbox.path("dir/log")).unwrap();
    sandbox.write("dir/other", "other");
    eventually("both are listed", || {
        writeln!(log, "more").unwrap();
        names(&sandbox.read("dir/SUMS")) == ["log", "other"]
    });
    running.signal(Signal::TERM);
    eventually("it ends", || {
        writeln!(log, "more").unwrap();
        running.has_ended()
    });
    exited(0, &running.wait());
}

#[test]
fn neither_reading_nor_saving_causes_more_work() {
    let sandbox = Sandbox::with(&["only-read"]);
    sandbox.symlink("link", "dir");
    let mut command =
        sandbox.command("dir/ --watch --output ./link/SUMS --workers 1 --reread 3600");
    let running = Running::start(command.env("RUST_LOG", "requeue=debug"));
    sandbox.becomes_true();
    let first_scan = running.stderr();
    assert!(first_scan.contains("only-read"), "{first_scan}");

    for round in ["one", "two"] {
        sandbox.write("dir/edited", round);
        sandbox.becomes_true();
    }
    let log = running.stderr();
    let later = &log[first_scan.len()..];
    let mut checks = later.lines().filter(|line| line.contains("Check("));
    assert!(later.contains("edited"), "{later}");
    assert!(checks.all(|line| line.contains("edited")), "{later}");
}

#[test]
fn the_file_is_replaced_and_never_written_in_place() {
    let sandbox = Sandbox::with(&["a"]);
    let _running = sandbox.watch();
    let (before, reader) = (sandbox.truth(), File::open(sandbox.path("dir/SUMS")));
    sandbox.write("dir/a", "edited");
    sandbox.becomes_true();
    assert_eq!(std::io::read_to_string(reader.unwrap()).unwrap(), before);
}

#[test]
fn an_edit_runs_before_the_backlog() {
    const BACKLOG: usize = 500;
    let sandbox = Sandbox::with(&[]);
    (0..BACKLOG).for_each(|file| sandbox.huge(&format!("dir/{file}")));
    let running = sandbox.start(&format!("{WATCH} --workers 1"));
    running.hashing();
    sandbox.huge("dir/edited");
    for _ in 0..BACKLOG {
        let file = running.hashing();
        if file == "dir/edited" {
            return;
        }
        // Lets the worker go on, slowly enough that the backlog outlasts any delay to the event.
        thread::sleep(Duration::from_millis(50));
        sandbox.write(file, "");
    }
    panic!("the whole backlog ran first");
}

#[test]
fn drops_what_becomes_unreadable_until_it_can_be_read_again() {
    let sandbox = Sandbox::with(&["a", "secret", "vault/gold"]);
    let mut command = sandbox.unprivileged(WATCH);
    sandbox.chmod("dir/vault", 0o000);
    let running = Running::start(&mut command);
    let lists = |expected: &[&str]| {
        eventually("the names change", || {
            fs::read_to_string(sandbox.path("dir/SUMS")).is_ok_and(|sums| names(&sums) == expected)
        });
    };
    lists(&["a", "secret"]);
    sandbox.chmod("dir/secret", 0o000);
    sandbox.chmod("dir/vault", 0o755);
    lists(&["a", "vault/gold"]);

    running.signal(Signal::TERM);
    let output = running.wait();
    exited(1, &output);
    assert!(text(&output.stderr).contains(r#""secret": Permission denied"#));
}

#[test]
fn fails_and_keeps_the_manifest_if_the_folder_goes_away() {
    let sandbox = Sandbox::with(&["a"]);
    let truth = sandbox.truth();
    let running = sandbox.start("dir --output SUMS --watch");
    eventually("it is saved", || sandbox.path("SUMS").exists());
    sandbox.rename("dir", "elsewhere");
    refused(&running.wait(), &["dir", "gone"]);
    assert_eq!(sandbox.read("SUMS"), truth);
}

#[test]
fn needs_an_output_file() {
    let output = Sandbox::with(&[]).run("dir --watch");
    exited(2, &output);
    assert!(text(&output.stderr).contains("--output"));
}
