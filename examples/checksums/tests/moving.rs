//! DIR, or a folder above it, moves while the program runs.

use crate::sandbox::{Running, Sandbox, eventually, exited, names, refused};

/// Starts a run in `top/dir` whose only worker is held by one of three huge files.
fn in_the_middle_of_a_run(flags: &str) -> (Sandbox, Running) {
    let sandbox = Sandbox::with(&[]);
    for file in ["dir/a", "dir/b", "dir/c"] {
        sandbox.huge(file);
    }
    sandbox.write("SUMS", "old");
    sandbox.shell("mkdir top && mv dir top");
    let running = sandbox.start(&format!("top/dir --output SUMS --workers 1{flags}"));
    running.hashing();
    (sandbox, running)
}

#[test]
fn a_rename_during_a_scan_fails_and_leaves_the_file_alone() {
    for flags in ["", " --watch"] {
        for change in [
            "mv top/dir moved",
            "mv top moved",
            "mv top moved && mkdir -p top/dir",
            "rm -r top/dir",
        ] {
            let (sandbox, running) = in_the_middle_of_a_run(flags);
            // With its files empty, the scan can end before the next periodic look at DIR.
            let script = format!("truncate -s 0 top/dir/* && {change}");
            running.while_frozen(|| drop(sandbox.shell(&script)));
            refused(&running.wait(), &["top/dir", "gone"]);
            assert_eq!(sandbox.read("SUMS"), "old", "{change}{flags}");
        }
    }
}

#[test]
fn a_rename_does_not_wait_for_the_scan_to_end() {
    let (sandbox, running) = in_the_middle_of_a_run("");
    sandbox.rename("top", "moved");
    refused(&running.wait(), &["top/dir", "gone"]);
}

#[test]
fn a_rename_that_is_undone_before_it_is_seen_loses_nothing() {
    let (sandbox, running) = in_the_middle_of_a_run("");
    let script = "mv top moved && truncate -s 0 moved/dir/* && mv moved top";
    running.while_frozen(|| drop(sandbox.shell(script)));
    exited(0, &running.wait());
    assert_eq!(names(&sandbox.read("SUMS")), ["a", "b", "c"]);
}

#[test]
fn a_quiet_watch_notices_that_a_folder_above_has_moved() {
    let sandbox = Sandbox::with(&["sub/a"]);
    let running = sandbox.start("dir/sub --output SUMS --watch");
    eventually("it is saved", || sandbox.path("SUMS").exists());
    sandbox.rename("dir", "moved");
    refused(&running.wait(), &["dir/sub", "gone"]);
    assert_eq!(names(&sandbox.read("SUMS")), ["a"]);
}
