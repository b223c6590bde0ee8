//! Listing, watching, and each way in which they break.

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::controller::{self, terminate, tree};
use crate::process::Process;
use crate::script::{Script, configmap, wait_for_files};

fn named(name: &str) -> Value {
    configmap(&format!("ns/{name}"), json!({"key": name}))
}

fn gone() -> Value {
    json!({"kind": "Status", "code": 410, "reason": "Expired", "message": "too old"})
}

#[test]
fn pages_are_joined_even_across_an_empty_one() {
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    let _controller = controller::start(&server.url, &dir);
    let first = server.request();
    assert!(first.get("limit").is_some());
    first.list("7", "second", &[named("a")]);
    let second = server.request();
    assert_eq!(second.get("continue"), Some("second"));
    second.list("7", "third", &[]);
    server.request().list("7", "", &[named("b")]);
    let _watch = server.watch_from("7");
    wait_for_files(dir.path(), &[("ns/a/key", "a"), ("ns/b/key", "b")]);
}

#[test]
fn an_expired_continue_token_discards_the_pages_so_far() {
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    let _controller = controller::start(&server.url, &dir);
    server.request().list("7", "second", &[named("deleted")]);
    server.request().answer(410, &gone());
    let again = server.request();
    assert_eq!((again.get("continue"), again.get("limit")), (None, None));
    again.list("9", "", &[named("b")]);
    let _watch = server.watch_from("9");
    wait_for_files(dir.path(), &[("ns/b/key", "b")]);
}

#[test]
fn a_watch_that_ends_resumes_from_its_bookmark() {
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    let (_controller, mut watch) = server.start(dir.path(), &[]);
    watch.event("BOOKMARK", &json!({"metadata": {"resourceVersion": "42"}}));
    watch.end();
    let mut watch = server.watch_from("42");
    watch.event("ADDED", &named("a"));
    wait_for_files(dir.path(), &[("ns/a/key", "a")]);
}

#[test]
fn a_dropped_connection_resumes_after_the_last_whole_event() {
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    let (_controller, mut watch) = server.start(dir.path(), &[named("a")]);
    let mut added = named("b");
    added["metadata"]["resourceVersion"] = json!("5");
    watch.event("ADDED", &added);
    watch.send(r#"{"type": "DELETED", "object": {"metadata": {"resourceVersion": "6", "#);
    drop(watch);
    server.request().answer(500, &json!("connection refused"));
    let check = server.request();
    assert_eq!(check.get("resourceVersion"), Some("5"));
    check.list("6", "", &[]);
    let mut watch = server.watch_from("5");
    wait_for_files(dir.path(), &[("ns/a/key", "a"), ("ns/b/key", "b")]);
    watch.event("DELETED", &named("a"));
    wait_for_files(dir.path(), &[("ns/b/key", "b")]);
}

#[test]
fn gone_as_an_event_or_a_status_lists_again_and_finds_missed_deletions() {
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    let (_controller, mut watch) = server.start(dir.path(), &[named("a")]);
    wait_for_files(dir.path(), &[("ns/a/key", "a")]);

    watch.event("ERROR", &gone());
    server.request().list("20", "", &[named("b")]);
    wait_for_files(dir.path(), &[("ns/b/key", "b")]);

    server.watch_request("20").answer(410, &gone());
    server.request().list("30", "", &[]);
    let _watch = server.watch_from("30");
    wait_for_files(dir.path(), &[]);
}

#[test]
fn nothing_is_deleted_before_a_whole_list_has_arrived() {
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    let (controller, _watch) = server.start(dir.path(), &[named("a")]);
    wait_for_files(dir.path(), &[("ns/a/key", "a")]);
    terminate(controller);
    let before = tree(dir.path());

    let mut controller = controller::start(&server.url, &dir);
    server.request().answer(200, &json!({"not": "a list"}));
    server.request().list("2", "second", &[]);
    let _unanswered = server.request();
    controller.signal(Signal::TERM);
    assert_eq!(controller.wait().code(), Some(1));
    assert!(controller.output().contains("the first list of ConfigMaps"));
    assert_eq!(tree(dir.path()), before);
}

#[test]
fn trailing_slashes_and_a_relative_dir_are_accepted() {
    let (server, home) = (Script::new(), TempDir::new().unwrap());
    let mut command = controller::command(&format!("{}/", server.url), "./new/dir/");
    let _controller = Process::start(command.current_dir(&home));
    server.request().list("1", "", &[named("a")]);
    wait_for_files(&home.path().join("new/dir"), &[("ns/a/key", "a")]);
}

#[test]
fn a_server_that_is_not_plain_http_is_refused() {
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    for scheme in ["https://", ""] {
        let mut controller = controller::start(&server.url.replace("http://", scheme), &dir);
        assert_eq!(controller.wait().code(), Some(2));
        assert!(controller.output().contains("kubectl proxy"));
    }
}
