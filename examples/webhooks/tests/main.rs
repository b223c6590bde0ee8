//! Runs the `webhooks` example, and holds its saved state against its server's log.
#![cfg(unix)]

mod retry_after;
mod signals;
mod state_file;
mod tenants;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;
use test_support::example;
use test_support::process::Process;

const BATCH: u64 = 60;
const FAST: &str = "--state state.json --rate 100000";
const HOUR: Duration = Duration::from_secs(3600);

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| example::example("webhooks"));

/// A line of the server's log.
struct Request {
    status: u16,
    id: u64,
    tenant: String,
    event: String,
    client: String,
}

fn requests(process: &Process) -> Vec<Request> {
    let parse = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        let [status, id, tenant, event, client] = words.try_into().ok()?;
        Some(Request {
            status: status.parse().ok()?,
            id: id.parse().ok()?,
            tenant: tenant.to_owned(),
            event: event.to_owned(),
            client: client.to_owned(),
        })
    };
    process.output().lines().filter_map(parse).collect()
}

/// The folder that the example runs in.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn with_unfinished(as_of: SystemTime, unfinished: &[Value]) -> Self {
        let home = Self::new();
        let state = json!({
            "version": 1,
            "next_id": 100,
            "as_of": as_of,
            "unfinished": unfinished,
            "dead_letters": [],
        });
        fs::write(home.state_file(), state.to_string()).unwrap();
        home
    }

    fn start(&self, args: &str) -> Process {
        let mut command = Command::new(&*PROGRAM);
        command.args(args.split_whitespace()).current_dir(&self.0);
        Process::start(command.env_remove("RUST_LOG"))
    }

    fn run(&self, args: &str) -> Vec<Request> {
        let mut process = self.start(args);
        assert!(process.wait().success());
        requests(&process)
    }

    fn state_file(&self) -> PathBuf {
        self.0.path().join("state.json")
    }

    fn saved(&self, list: &str) -> Vec<Value> {
        let state: Value = serde_json::from_slice(&fs::read(self.state_file()).unwrap()).unwrap();
        state[list].as_array().unwrap().clone()
    }

    /// Each webhook of the batch was accepted by the server or is a dead letter, just once.
    #[track_caller]
    fn assert_accounted_for(&self, log: &[Request]) {
        let delivered = log.iter().filter(|request| request.status == 200);
        let mut ids: Vec<_> = delivered.map(|request| request.id).collect();
        ids.extend(self.saved("dead_letters").iter().map(id_of));
        ids.sort_unstable();
        assert_eq!(ids, Vec::from_iter(1..=BATCH));
        assert_eq!(self.saved("unfinished"), [] as [Value; 0]);
    }
}

fn id_of(saved: &Value) -> u64 {
    saved["webhook"]["id"].as_u64().unwrap()
}

fn unfinished(id: u64, endpoint: &str, due_in: Duration, priority: i32, retries: u32) -> Value {
    let webhook = json!({"id": id, "tenant": "shop", "event": "test", "endpoint": endpoint});
    json!({"webhook": webhook, "due_in": due_in, "priority": priority, "retries": retries})
}

/// An unfinished webhook that is ready for its first attempt.
fn of_tenant(tenant: &str, id: u64, endpoint: &str) -> Value {
    let mut saved = unfinished(id, endpoint, Duration::ZERO, 0, 0);
    saved["webhook"]["tenant"] = json!(tenant);
    saved
}

#[test]
fn with_no_arguments_each_answer_gets_its_treatment_at_a_steady_pace() {
    let home = Home::new();
    LazyLock::force(&PROGRAM);
    let began = Instant::now();
    let log = home.run("");
    assert!(began.elapsed() >= Duration::from_millis(10) * (log.len() as u32 - 1));
    fs::rename(home.0.path().join("target/webhooks.json"), home.state_file()).unwrap();
    home.assert_accounted_for(&log);

    let history = |id| Vec::from_iter(log.iter().filter(|r| r.id == id).map(|r| r.status));
    let expected: [&[u16]; 5] = [&[200], &[429, 200], &[500, 500, 200], &[404], &[500; 4]];
    assert_eq!(BTreeSet::from_iter((1..=BATCH).map(history)), expected.map(Vec::from).into());
    for letter in home.saved("dead_letters") {
        let last_status = history(id_of(&letter)).pop().unwrap().to_string();
        assert!(letter["reason"].as_str().unwrap().contains(&last_status), "{letter}");
    }
}

#[test]
fn urgent_webhooks_go_first_and_then_tenants_take_turns() {
    let log = Home::new().run(&format!("{FAST} --workers 1 --retry-after 0"));
    let routine = log.iter().filter(|request| request.event == "order.created");
    let tenants: Vec<_> = routine.map(|request| &request.tenant).take(18).collect();
    assert_eq!(tenants, ["megastore", "bakery", "florist"].repeat(6));
    assert!(log[..4].iter().all(|request| request.event == "payment.failed"));
    assert!(log.iter().all(|request| request.client == "worker-0"));
}

#[test]
fn stopped_midway_it_delivers_the_rest_at_the_next_start() {
    let home = Home::new();
    let mut log = home.run(&format!("{FAST} --retry-after 0 --workers 1 --stop-after 20"));
    assert_eq!(home.saved("unfinished").len(), 40);
    log.extend(home.run(&format!("{FAST} --retry-after 0 --stop-after 20")));
    assert!((17..=20).contains(&home.saved("unfinished").len()));
    log.extend(home.run(&format!("{FAST} --retry-after 0")));
    home.assert_accounted_for(&log);
}

#[test]
fn ctrl_c_saves_what_is_unfinished() {
    let home = Home::new();
    let mut process = home.start("--state state.json --rate 1 --retry-after 0");
    process.line_after("worker-");
    process.signal(Signal::INT);
    assert!(process.wait().success());
    assert!(!home.saved("unfinished").is_empty());
    let mut log = requests(&process);
    log.extend(home.run(&format!("{FAST} --retry-after 0")));
    home.assert_accounted_for(&log);
}

#[test]
fn a_crash_loses_no_webhook() {
    let home = Home::new();
    home.start("--state state.json --rate 1").line_after("worker-");
    assert_eq!(home.saved("unfinished").len(), BATCH as usize);
    home.assert_accounted_for(&home.run(&format!("{FAST} --retry-after 0")));
}

#[test]
fn a_429_waits_for_retry_after_and_costs_no_retry() {
    let saved = [unfinished(1, "busy", Duration::ZERO, 0, 3), of_tenant("other", 2, "healthy")];
    let home = Home::with_unfinished(SystemTime::now(), &saved);
    home.run(&format!("{FAST} --workers 1 --retry-after 3600 --stop-after 1"));
    let [left] = home.saved("unfinished").try_into().unwrap();
    assert_eq!((id_of(&left), &left["retries"]), (1, &json!(3)));
    assert!((3000..3600).contains(&left["due_in"]["secs"].as_u64().unwrap()));
}

#[test]
fn delay_priority_and_retries_survive_a_restart() {
    let saved = [
        unfinished(1, "healthy", Duration::ZERO, 0, 0),
        unfinished(2, "healthy", 3 * HOUR, 9, 2),
        // It came due while nothing ran, and has no retry left.
        unfinished(3, "flaky", HOUR, 5, 3),
    ];
    let home = Home::with_unfinished(SystemTime::now() - 2 * HOUR, &saved);
    let log = home.run(&format!("{FAST} --workers 1 --stop-after 2"));
    let answers: Vec<_> = log.iter().map(|request| (request.id, request.status)).collect();
    assert_eq!(answers, [(3, 500), (1, 200)]);
    assert_eq!(Vec::from_iter(home.saved("dead_letters").iter().map(id_of)), [3]);

    let [left] = home.saved("unfinished").try_into().unwrap();
    let due_in: Duration = serde_json::from_value(left["due_in"].clone()).unwrap();
    assert!(HOUR * 3 / 4 < due_in && due_in < HOUR, "{due_in:?}");
    assert_eq!(left, unfinished(2, "healthy", due_in, 9, 2));
}

#[test]
fn a_damaged_or_newer_state_is_an_error_and_is_left_alone() {
    for (contents, cause) in [
        ("", "damaged"),
        (r#"{"version": 1, "unfinished": [{"webh"#, "damaged"),
        (r#"{"version": 1}"#, "missing field"),
        (r#"{"version": 2, "other": []}"#, "format version 2"),
    ] {
        let home = Home::new();
        fs::write(home.state_file(), contents).unwrap();
        let mut process = home.start(FAST);
        assert_eq!(process.wait().code(), Some(1));
        let error = process.output();
        assert_eq!(error.lines().count(), 1);
        assert!(error.contains("state.json") && error.contains(cause));
        assert_eq!(fs::read_to_string(home.state_file()).unwrap(), contents);
    }
}
