//! A stream of edits does not become a stream of runs. A slow machine can only lengthen the times.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::json;
use tempfile::TempDir;

use crate::process::eventually;
use crate::script::{Script, configmap, wait_for_files};

#[test]
fn edits_do_not_hasten_the_first_retries_of_a_failing_configmap() {
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    fs::write(dir.path().join("ns"), "not a folder").unwrap();
    let (controller, mut watch) = server.start(dir.path(), &[]);

    let began = Instant::now();
    eventually("five failures", || {
        watch.event("MODIFIED", &configmap("ns/a", json!({"key": "text"})));
        (controller.output().matches("is in the way").count() >= 5).then_some(())
    });
    assert!(began.elapsed() >= Duration::from_millis(100 + 200 + 400 + 800));
}

#[test]
fn each_write_of_a_configmap_waits_for_the_cooldown_and_the_last_edit_arrives() {
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    let (_controller, mut watch) = server.start(dir.path(), &[]);

    let began = Instant::now();
    for edit in 0..=10 {
        let text = edit.to_string();
        watch.event("MODIFIED", &configmap("ns/a", json!({"key": text})));
        wait_for_files(dir.path(), &[("ns/a/key", &text)]);
    }
    assert!(began.elapsed() >= 10 * Duration::from_millis(100));
}
