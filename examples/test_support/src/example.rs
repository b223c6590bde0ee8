//! Finds an example's program, for the tests that run one.

use std::env;
use std::path::PathBuf;
use std::process::Command;

/// Builds the example if it is out of date, and returns the path of its program.
pub fn example(name: &str) -> PathBuf {
    // A test's own program is in TARGET/PROFILE/deps.
    let test = env::current_exe().expect("the test has a path");
    let target = test.ancestors().nth(3).expect("the test is in a target folder");
    let release = !cfg!(debug_assertions);

    let mut cargo = Command::new(env!("CARGO"));
    // From the root, where cargo finds the examples of every package.
    cargo.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
    cargo.args(["build", "--example", name, "--target-dir"]).arg(target);
    // The features and profile of `cargo test --all-features`, so that nothing is built twice.
    cargo.arg("--all-features");
    cargo.args(release.then_some("--release"));
    // Build scripts watch the variables that cargo sets for a test, and would run again.
    for (variable, _) in env::vars_os() {
        let name = variable.to_string_lossy();
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&variable);
        }
    }
    let built = cargo.output().expect("cargo runs");
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let folder = target.join(if release { "release" } else { "debug" }).join("examples");
    folder.join(name).with_extension(env::consts::EXE_EXTENSION)
}
