//! DIR holds no file, like the place of a disk that is not mounted.

use rustix::process::Signal;

use crate::sandbox::{Running, Sandbox, exited, refused};

#[test]
fn an_empty_folder_has_an_empty_manifest() {
    let sandbox = Sandbox::with(&[]);
    assert_eq!(exited(0, &sandbox.run("dir")), "");
    for _ in 0..2 {
        exited(0, &sandbox.run("dir --output SUMS"));
        assert_eq!(sandbox.read("SUMS"), "");
    }
}

#[test]
fn an_empty_manifest_never_replaces_a_good_one() {
    for file in ["SUMS", "dir/SUMS"] {
        for flags in ["", " --watch"] {
            let sandbox = Sandbox::with(&["sub/a"]);
            let good = sandbox.truth();
            sandbox.write(file, &good);
            sandbox.remove("dir/sub/a");
            let output = sandbox.run(&format!("dir --output {file}{flags}"));
            refused(&output, &["found no file", "SUMS", "delete"]);
            assert_eq!(sandbox.read(file), good);
        }
    }
}

#[test]
fn a_good_manifest_is_kept_if_no_file_can_be_read() {
    let sandbox = Sandbox::with(&["secret"]);
    let good = sandbox.truth();
    sandbox.write("SUMS", &good);
    let mut command = sandbox.unprivileged("dir --output SUMS");
    sandbox.chmod("dir/secret", 0o000);
    exited(1, &Running::start(&mut command).wait());
    assert_eq!(sandbox.read("SUMS"), good);
}

#[test]
fn a_watch_follows_the_deletion_of_the_last_file() {
    let sandbox = Sandbox::with(&["a"]);
    let running = sandbox.watch();
    sandbox.remove("dir/a");
    sandbox.becomes_true();
    running.signal(Signal::TERM);
    exited(0, &running.wait());
}
