//! Where the manifest goes, and the progress bar.

use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;

use rustix::pty::{self, OpenptFlags};
use test_support::access::{Access, UNUSUAL};

use crate::sandbox::{Running, Sandbox, eventually, exited, names, refused, text};

#[test]
fn a_file_inside_the_folder_is_never_listed_however_it_is_spelled() {
    let sandbox = Sandbox::with(&["a", "sub/b"]);
    sandbox.symlink("link", "dir");
    sandbox.symlink("alias", "dir/SUMS");
    for args in [
        "dir --output alias",
        "dir --output dir/SUMS",
        "link --output ./dir/sub/../SUMS",
        "dir/ --output link//SUMS",
        "dir --output alias",
    ] {
        exited(0, &sandbox.run(args));
        assert_eq!(sandbox.read("dir/SUMS"), sandbox.truth(), "{args}");
        assert_eq!(sandbox.names_in("dir"), ["SUMS", "a", "sub"]);
        sandbox.write("dir/SUMS", "old");
    }
    assert!(sandbox.path("alias").is_symlink());
}

#[test]
fn the_file_that_standard_output_goes_to_is_not_listed() {
    let sandbox = Sandbox::with(&["a"]);
    sandbox.shell(r#"cd dir && "$CHECKSUMS" . > SUMS && sha256sum -c SUMS"#);
    assert_eq!(sandbox.read("dir/SUMS"), sandbox.truth());
}

#[test]
fn a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode() {
    let sandbox = Sandbox::with(&["a"]);
    let mode = || sandbox.shell(r#"umask 022 && "$CHECKSUMS" dir -o SUMS && stat -c %a SUMS"#);
    assert_eq!(text(&mode()), "644\n");
    sandbox.chmod("SUMS", 0o660);
    assert_eq!(text(&mode()), "660\n");
}

#[test]
fn an_old_file_keeps_its_owner_mode_and_acl() {
    for set_access in UNUSUAL {
        let sandbox = Sandbox::with(&["a"]);
        sandbox.write("SUMS", "old");
        set_access(&sandbox.path("SUMS"));
        let before = Access::of(&sandbox.path("SUMS"));
        exited(0, &sandbox.run("dir --output SUMS"));
        assert_eq!(sandbox.read("SUMS"), sandbox.truth());
        assert_eq!(Access::of(&sandbox.path("SUMS")), before);
    }
}

#[test]
fn a_group_that_cannot_be_kept_is_refused_only_if_it_has_rights_of_its_own() {
    if !rustix::process::geteuid().is_root() {
        return; // Only root can give a file to a group that its owner is not in.
    }
    let sandbox = Sandbox::with(&["a"]);
    sandbox.write("SUMS", "old");
    let mut command = sandbox.unprivileged("dir --output SUMS");
    sandbox.shell("chgrp 4002 SUMS && chmod 640 SUMS");
    refused(&Running::start(&mut command).wait(), &["SUMS", "cannot keep its group 4002"]);
    assert_eq!(sandbox.read("SUMS"), "old");

    sandbox.chmod("SUMS", 0o644);
    exited(0, &Running::start(&mut command).wait());
    assert_eq!(sandbox.read("SUMS"), sandbox.truth());
}

#[test]
fn an_unwritable_file_is_refused_before_any_hashing() {
    let sandbox = Sandbox::with(&[]);
    sandbox.huge("dir/endless");
    sandbox.write("locked/SUMS", "old");
    sandbox.write("read-only", "old");
    sandbox.chmod("locked", 0o555);
    sandbox.chmod("read-only", 0o444);
    for (file, cause) in [
        ("missing/SUMS", "No such file"),
        ("missing/", "a directory"),
        ("dir", "a directory"),
        ("locked/SUMS", "Permission denied"),
        ("read-only", "Permission denied"),
    ] {
        let mut command = sandbox.unprivileged(&format!("dir --output {file}"));
        refused(&Running::start(&mut command).wait(), &[file, cause]);
    }
    sandbox.chmod("locked", 0o755);
}

#[test]
fn a_fifo_is_written_to_and_not_replaced() {
    let sandbox = Sandbox::with(&["a"]);
    sandbox.fifo("pipe");
    let running = sandbox.start("dir --output pipe");
    assert_eq!(text(&sandbox.shell("timeout 60 cat pipe")), sandbox.truth());
    exited(0, &running.wait());
    assert!(sandbox.path("pipe").metadata().unwrap().file_type().is_fifo());
}

#[test]
fn a_reader_that_has_left_is_no_error() {
    let sandbox = Sandbox::with(&["a"]);
    let (reader, writer) = UnixStream::pair().unwrap();
    reader.shutdown(std::net::Shutdown::Both).unwrap();
    let running = Running::start_with(&mut sandbox.command("dir"), |command| {
        command.stdout(OwnedFd::from(writer))
    });
    let output = running.wait();
    exited(0, &output);
    assert_eq!(text(&output.stderr), "");
}

#[test]
fn a_terminal_gets_a_progress_bar() {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut screen = File::from(pty::openpt(flags).unwrap());
    pty::unlockpt(&screen).unwrap();
    let terminal = pty::ioctl_tiocgptpeer(&screen, flags).unwrap();
    rustix::io::ioctl_fionbio(&screen, true).unwrap();

    let sandbox = Sandbox::with(&["a", "b"]);
    sandbox.huge("dir/endless");
    let _running = Running::start_with(&mut sandbox.command("dir --workers 2"), |command| {
        command.env("TERM", "xterm").stderr(terminal)
    });
    let mut shown = Vec::new();
    eventually("the bar shows two files of three", || {
        let _nothing_more_yet = screen.read_to_end(&mut shown);
        text(&shown).contains(" 2/3")
    });
}

#[test]
fn the_draft_of_a_killed_run_is_never_listed() {
    let sandbox = Sandbox::with(&["a", ".checksums-notes", ".checksums-1-my.txt"]);
    // The limit on a file's size kills the program at its first write to the draft.
    sandbox.shell(r#"! (ulimit -c 0 && ulimit -f 0 && exec "$CHECKSUMS" dir -o dir/SUMS)"#);
    assert_eq!(sandbox.names_in("dir").len(), 4, "no draft was left");

    let listed = [".checksums-1-my.txt", ".checksums-notes", "a"];
    assert_eq!(names(&exited(0, &sandbox.run("dir"))), listed);
    exited(0, &sandbox.run("dir --output dir/SUMS"));
    assert_eq!(names(&sandbox.read("dir/SUMS")), listed);
}
