//! Finds an example's program, for the tests that run one.

use std::path::PathBuf;
use std::process::Command;

/// Builds the example if it is out of date, and returns the path of its program.
pub fn example(name: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    // From the root, where cargo finds the examples of every package.
    cargo.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
    cargo.args(["build", "--message-format=json-render-diagnostics", "--example", name]);
    // The features and profile of `cargo test --all-features`, so that nothing is built twice.
    cargo.arg("--all-features");
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    // Build scripts watch the variables that cargo sets for a test, and would run again.
    for (variable, _) in std::env::vars_os() {
        let name = variable.to_string_lossy();
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&variable);
        }
    }
    let built = cargo.output().expect("cargo runs");
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    serde_json::Deserializer::from_slice(&built.stdout)
        .into_iter::<serde_json::Value>()
        .find_map(|message| message.ok()?["executable"].as_str().map(PathBuf::from))
        .expect("cargo names the example's program")
}
