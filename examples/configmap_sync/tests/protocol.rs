//! Listing, watching, and each way in which they break.

use std::time::{Duration, Instant, SystemTime};

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::controller::{self, terminate, tree};
use crate::process::Process;
use crate::script::{Response, Script, configmap, wait_for_files};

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

/// A database that was replaced, and written past the last version seen, would accept a watch from
/// that version and never tell what it lacks.
#[test]
fn any_failed_connection_leads_to_a_fresh_list() {
    let failures: [fn(&Script, Response); 4] = [
        |_, watch| drop(watch),
        |_, mut watch| watch.send(r#"{"type": "DELETED", "object": {"metadata": {"#),
        |server, watch| {
            watch.end();
            server.request().answer(500, &json!("connection refused"));
        },
        |server, watch| {
            watch.end();
            drop(server.request());
        },
    ];
    for fail in failures {
        let (server, dir) = (Script::new(), TempDir::new().unwrap());
        let (controller, watch) = server.start(dir.path(), &[named("a")]);
        wait_for_files(dir.path(), &[("ns/a/key", "a")]);
        fail(&server, watch);

        let list = server.request();
        assert_eq!(list.get("resourceVersion"), None);
        list.list("900", "", &[named("b")]);
        let _watch = server.watch_from("900");
        wait_for_files(dir.path(), &[("ns/b/key", "b")]);
        controller.line_after("listing again");
    }
}

#[test]
fn a_watch_that_ends_resumes_after_its_last_event() {
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    let (_controller, mut watch) = server.start(dir.path(), &[named("a")]);
    let mut added = named("b");
    added["metadata"]["resourceVersion"] = json!("5");
    watch.event("ADDED", &added);
    watch.end();
    let mut watch = server.watch_from("5");
    watch.event("DELETED", &named("a"));
    wait_for_files(dir.path(), &[("ns/b/key", "b")]);
}

#[test]
fn retry_after_is_waited_for_as_seconds_a_date_or_an_event() {
    const WAIT: Duration = Duration::from_secs(1);
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    let _controller = controller::start(&server.url, &dir);
    let next_request_after = |refuse: Box<dyn FnOnce()>| {
        let refused = Instant::now();
        refuse();
        let request = server.request();
        assert!(refused.elapsed() >= WAIT, "{:?}", refused.elapsed());
        request
    };

    let list = server.request();
    let list = next_request_after(Box::new(|| list.respond_with(429, "Retry-After: 1\r\n").end()));
    let list = next_request_after(Box::new(|| {
        // A date drops the part of a second.
        let date = httpdate::fmt_http_date(SystemTime::now() + 2 * WAIT);
        list.respond_with(503, &format!("Retry-After: {date}\r\n")).end();
    }));
    list.list("1", "", &[]);
    let mut watch = server.watch_from("1");
    let status = json!({"kind": "Status", "code": 429, "details": {"retryAfterSeconds": 1}});
    next_request_after(Box::new(move || watch.event("ERROR", &status)));
}

#[test]
fn a_watch_lasts_a_minute_unless_told_otherwise() {
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    let _controller = controller::start(&server.url, &dir);
    server.request().list("1", "", &[]);
    assert_eq!(server.watch_request("1").get("timeoutSeconds"), Some("60"));
}

#[test]
fn a_watch_that_stays_open_past_its_time_counts_as_frozen() {
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    let mut command = controller::command(&server.url, &dir);
    let controller = Process::start(command.args(["--watch-time", "1"]));
    server.request().list("1", "", &[]);
    let _frozen = server.watch_from("1");

    server.request().list("2", "", &[named("a")]);
    wait_for_files(dir.path(), &[("ns/a/key", "a")]);
    assert!(controller.line_after("listing again").contains("timeout"));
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
