//! Files and folders inside DIR change during a run. A huge file holds the only worker meanwhile.

use rustix::process::Signal;

use crate::sandbox::{Sandbox, eventually, exited, names, refused, text};

#[test]
fn a_change_during_a_run_gives_the_true_manifest() {
    for change in [
        "mv sub renamed",
        "mv sub/deep other/",
        "mv sub/a other/moved",
        "mv sub swap && mv other sub && mv swap other",
        "mv sub ../left && mkdir sub && echo new > sub/new",
        "mv sub real && ln -s real sub",
        "rm -r sub && echo file > sub",
        "rm top && mkdir top && echo new > top/new",
        "mkdir -p new/er && echo new > new/er/file",
    ] {
        let sandbox = Sandbox::with(&["top", "sub/a", "sub/deep/b", "other/c"]);
        sandbox.huge("dir/hold");
        let running = sandbox.start("dir --workers 1");
        running.hashing();
        running.while_frozen(|| drop(sandbox.shell(&format!("cd dir && : > hold && {change}"))));
        assert_eq!(exited(0, &running.wait()), sandbox.truth(), "{change}");
    }
}

#[test]
fn a_change_to_a_file_that_was_hashed_already_is_included() {
    for change in [
        "echo EDITED > top",
        "touch -r top ../time && printf TOP > top && touch -r ../time top",
        "echo new > ../new && mv ../new top",
        "mv top renamed",
        "rm top",
    ] {
        let sandbox = Sandbox::with(&["top", "sub/a"]);
        // A folder's files run before those of its subfolders.
        sandbox.huge("dir/sub/hold");
        let running = sandbox.start("dir --workers 1");
        running.hashing();
        let script = format!("cd dir && : > sub/hold && {change}");
        running.while_frozen(|| drop(sandbox.shell(&script)));
        assert_eq!(exited(0, &running.wait()), sandbox.truth(), "{change}");
    }
}

#[test]
fn a_file_that_changes_while_it_is_read_is_read_again() {
    let sandbox = Sandbox::with(&[]);
    sandbox.huge("dir/a");
    let running = sandbox.start("dir");
    running.hashing();
    running.while_frozen(|| sandbox.write("dir/a", "short after all"));
    assert_eq!(exited(0, &running.wait()), sandbox.truth());
}

#[test]
fn a_folder_that_keeps_moving_fails_and_leaves_the_file_alone() {
    for flags in ["", " --watch"] {
        let sandbox = Sandbox::with(&["sub0/a"]);
        sandbox.write("SUMS", "old");
        sandbox.huge("dir/hold0");
        let mut running = sandbox.start(&format!("dir --output SUMS --workers 1{flags}"));
        running.hashing();
        if !flags.is_empty() {
            running.signal(Signal::TERM);
            eventually("it says so", || running.stderr().contains("finishing"));
        }
        let mut moves = 0;
        while let Some(held) = running.hashing_or_end() {
            running.while_frozen(|| {
                sandbox.rename(&format!("dir/sub{moves}"), &format!("dir/sub{}", moves + 1));
                sandbox.huge(&format!("dir/hold{}", moves + 1));
                sandbox.write(held, "");
            });
            moves += 1;
        }
        let output = running.wait();
        if flags.is_empty() {
            refused(&output, &["dir", "keep coming, going or moving"]);
            assert_eq!(sandbox.read("SUMS"), "old");
        }
        exited(1, &output);
        assert!(text(&output.stderr).contains("keep coming, going or moving"), "{output:?}");
    }
}

#[test]
fn files_that_keep_changing_are_named_and_the_rest_is_listed() {
    let sandbox = Sandbox::with(&["a", "b", "still"]);
    sandbox.huge("dir/a");
    let mut running = sandbox.start("dir --workers 1");
    let mut last = String::new();
    while let Some(held) = running.hashing_or_end() {
        running.while_frozen(|| {
            sandbox.huge(if held == "dir/a" { "dir/b" } else { "dir/a" });
            sandbox.write(&held, "");
        });
        last = held["dir/".len()..].to_owned();
    }
    let output = running.wait();
    let manifest = exited(1, &output);
    assert!(names(&manifest).contains(&"still") && !names(&manifest).contains(&&*last));
    assert!(text(&output.stderr).contains(&format!("{last:?}: it keeps changing")), "{output:?}");
}
