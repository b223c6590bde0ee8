//! Signals, and output that nobody reads.

use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;
use tempfile::TempDir;

use crate::controller::{self, terminate};
use crate::process::Process;
use crate::script::{Script, configmap, wait_for_files};

/// Starts the controller from a shell `script`, where it is `"$@"`. Its DIR is `home/dir`.
fn start_from_shell(script: &str, server: &Script, home: &Path) -> Process {
    let controller = controller::command(&server.url, "dir");
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh"]).arg(controller.get_program()).args(controller.get_args());
    Process::start(shell.current_dir(home).env_remove("RUST_LOG"))
}

#[test]
fn under_nohup_it_goes_on_after_a_hangup() {
    let (server, home) = (Script::new(), TempDir::new().unwrap());
    let controller = start_from_shell(r#"exec nohup "$@""#, &server, home.path());
    let list = server.request();
    controller.signal(Signal::HUP);
    list.list("1", "", &[]);
    let mut watch = server.watch_from("1");
    watch.event("ADDED", &configmap("ns/a", json!({"key": "text"})));
    wait_for_files(&home.path().join("dir"), &[("ns/a/key", "text")]);
    terminate(controller);
}

#[test]
fn with_closed_output_it_works_and_two_signals_end_it() {
    let (server, home) = (Script::new(), TempDir::new().unwrap());
    let closed_pipe = r#"mkfifo pipe; exec 3<>pipe >pipe 2>&1 3<&-; exec "$@""#;
    let controller = start_from_shell(closed_pipe, &server, home.path());
    server.request().list("1", "", &[configmap("ns/a", json!({"key": "text"}))]);
    wait_for_files(&home.path().join("dir"), &[("ns/a/key", "text")]);
    controller.signal(Signal::INT);
    terminate(controller);
}
