//! After a 429, the controller waits and goes on from where it was.

use std::time::{Duration, Instant};

use serde_json::json;
use tempfile::TempDir;

use crate::controller;
use crate::script::{Request, Script, configmap, wait_for_files};

const SECOND: Duration = Duration::from_secs(1);

/// Each way to answer 429, with the least wait that it asks for.
const REFUSALS: [(fn(Request), Duration); 4] = [
    (|request| request.respond_with(429, "Retry-After: 1\r\n").end(), SECOND),
    (
        |request| request.answer(429, &json!({"code": 429, "details": {"retryAfterSeconds": 1}})),
        SECOND,
    ),
    (|request| request.respond(429).end(), Duration::from_millis(40)),
    (|request| request.answer(429, &json!({"code": 8})), Duration::from_millis(40)),
];

#[test]
fn a_watch_that_gets_429_waits_and_resumes() {
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    let (controller, watch) = server.start(dir.path(), &[]);
    watch.end();
    let mut request = server.watch_request("1");
    for (refuse, wait) in REFUSALS {
        let refused = Instant::now();
        refuse(request);
        request = server.watch_request("1");
        assert!(refused.elapsed() >= wait);
    }
    let mut watch = request.respond(200);
    watch.event("ADDED", &configmap("ns/a", json!({"key": "text"})));
    wait_for_files(dir.path(), &[("ns/a/key", "text")]);
    assert!(!controller.output().contains("listing again"));
}

#[test]
fn a_429_inside_the_stream_waits_and_resumes_after_the_last_event() {
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    let (_controller, mut watch) = server.start(dir.path(), &[]);
    watch.event("BOOKMARK", &json!({"metadata": {"resourceVersion": "42"}}));
    let refused = Instant::now();
    watch.event("ERROR", &json!({"code": 429, "details": {"retryAfterSeconds": 1}}));
    let resumed = server.watch_request("42");
    assert!(refused.elapsed() >= SECOND);

    // The version can expire during the wait.
    resumed.answer(410, &json!({"code": 410}));
    server.request().list("50", "", &[configmap("ns/a", json!({"key": "text"}))]);
    wait_for_files(dir.path(), &[("ns/a/key", "text")]);
}

#[test]
fn a_list_that_gets_429_waits_and_keeps_its_pages() {
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    let _controller = controller::start(&server.url, &dir);
    server.request().list("7", "second", &[configmap("ns/a", json!({"key": "a"}))]);
    let mut request = server.request();
    for (refuse, wait) in REFUSALS {
        let refused = Instant::now();
        refuse(request);
        request = server.request();
        assert!(refused.elapsed() >= wait);
        assert_eq!(request.get("continue"), Some("second"));
    }
    request.list("7", "", &[configmap("ns/b", json!({"key": "b"}))]);
    wait_for_files(dir.path(), &[("ns/a/key", "a"), ("ns/b/key", "b")]);
}
