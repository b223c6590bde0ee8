//! What one run lists, and how it spells it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::sandbox::{Running, Sandbox, exited, names, refused, text};

#[test]
fn lists_every_file_in_byte_order_as_sha256sum_would() {
    let sandbox = Sandbox::with(&["b", "a/z", "a/deep/er/x", "a.txt", "a-b", "B", ".hidden"]);
    sandbox.write("dir/empty", "");
    sandbox.write("dir/long", &"0123456789".repeat(300_000));
    for args in ["dir", "dir --workers 1", "dir --workers 16"] {
        let output = sandbox.run(args);
        assert_eq!(exited(0, &output), sandbox.truth());
        assert_eq!(text(&output.stderr), "");
    }
}

#[test]
fn sha256sum_accepts_awkward_names() {
    let awkward = [
        "two words",
        " leading",
        "trailing ",
        "*star",
        r"back\slash",
        r"not\n",
        "new\nline",
        "in\nfolder/x",
        "mid\rreturn",
        "return\r",
        "tab\t",
        "naïve 日本",
        "-",
        "--help",
        "sub/-",
    ];
    let sandbox = Sandbox::with(&awkward);
    sandbox.write(OsStr::from_bytes(b"dir/latin\xe9\xff"), "not UTF-8");
    exited(0, &sandbox.run("dir --output SUMS"));
    let checked = text(&sandbox.shell("cd dir && LC_ALL=C sha256sum --strict -c ../SUMS"));
    assert_eq!(checked.matches(": OK\n").count(), awkward.len() + 1);
}

#[test]
fn skips_symlinks_and_special_files() {
    let sandbox = Sandbox::with(&["sub/file"]);
    sandbox.symlink("dir/to-file", "sub/file");
    sandbox.symlink("dir/to-folder", "sub");
    sandbox.symlink("dir/dangling", "nowhere");
    sandbox.symlink("dir/loop", "loop");
    sandbox.fifo("dir/fifo");
    assert_eq!(names(&exited(0, &sandbox.run("dir"))), ["sub/file"]);
}

#[test]
fn leaves_out_files_that_vanish_or_are_swapped_after_the_scan() {
    let sandbox = Sandbox::with(&[]);
    let mut files = vec!["dir/a", "dir/b", "dir/c", "dir/d"];
    files.iter().for_each(|file| sandbox.huge(file));
    let running = sandbox.start("dir --workers 1");
    let first = running.hashing();
    files.retain(|file| *file != first);

    files.iter().for_each(|file| sandbox.remove(file));
    sandbox.fifo(files[0]);
    sandbox.symlink(files[1], &format!("../{first}"));
    sandbox.write(&first, "");
    assert_eq!(names(&exited(0, &running.wait())), [&first["dir/".len()..]]);
}

#[test]
fn the_folder_may_be_spelled_in_any_way() {
    let sandbox = Sandbox::with(&["a", "sub/b"]);
    sandbox.symlink("link", "dir");
    for dir in ["dir/", "./dir//.", "dir/sub/..", "link", "link/"] {
        assert_eq!(exited(0, &sandbox.run(dir)), sandbox.truth(), "{dir}");
    }
}

#[test]
fn names_what_it_cannot_read_and_lists_the_rest() {
    let sandbox = Sandbox::with(&["a", "secret", "vault/gold", "z"]);
    let mut command = sandbox.unprivileged("dir");
    sandbox.chmod("dir/secret", 0o000);
    sandbox.chmod("dir/vault", 0o000);
    let output = Running::start(&mut command).wait();
    sandbox.chmod("dir/vault", 0o755);

    assert_eq!(names(&exited(1, &output)), ["a", "z"]);
    let errors = text(&output.stderr);
    assert_eq!(errors.lines().count(), 2, "{errors}");
    assert!(errors.contains(r#""secret": Permission denied"#), "{errors}");
    assert!(errors.contains(r#""vault": Permission denied"#), "{errors}");
}

#[test]
fn retries_a_file_before_giving_it_up() {
    let sandbox = Sandbox::with(&["secret"]);
    let mut command = sandbox.unprivileged("dir");
    sandbox.chmod("dir/secret", 0o000);
    let output = Running::start(command.env("RUST_LOG", "requeue=warn")).wait();
    assert_eq!(text(&output.stderr).matches(" WARN ").count(), 3, "{output:?}");
}

#[test]
fn bad_arguments_get_one_line_and_leave_the_file_alone() {
    let sandbox = Sandbox::with(&["file"]);
    sandbox.write("SUMS", "old");
    let run = |args| sandbox.run(&format!("{args} --output SUMS"));
    refused(&run("missing"), &["missing", "No such file"]);
    refused(&run("dir/file"), &["dir/file", "Not a directory"]);
    refused(&run("dir --workers 0"), &["workers"]);
    assert_eq!(sandbox.read("SUMS"), "old");
    assert_eq!(sandbox.names_in("."), ["SUMS", "dir"]);
}

#[test]
fn lists_a_tree_that_is_a_thousand_folders_deep() {
    let sandbox = Sandbox::with(&[]);
    for depth in (0..=1000).step_by(100) {
        sandbox.write(format!("dir/{}file", "d/".repeat(depth)), "text");
    }
    assert_eq!(exited(0, &sandbox.run("dir")), sandbox.truth());
    // `TempDir` would need an open file for each level.
    sandbox.shell("rm -r dir");
}
