//! One tenant cannot take the pool, as seen from the server's own record.

use std::process::Command;
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use test_support::process::Process;

use crate::{FAST, HOUR, Home, PROGRAM, id_of, of_tenant};

/// A line of the record: a request began, or was answered with `status`.
#[derive(Debug, Deserialize)]
struct Event {
    /// Seconds since the server started.
    at: f64,
    tenant: String,
    id: u64,
    status: Option<u16>,
}

/// Returns the server's record in order of time, and the number of runs that the queue counted.
fn run_recorded(home: &Home, args: &str) -> (Vec<Event>, usize) {
    let mut command = Command::new(&*PROGRAM);
    command.args(FAST.split(' ')).args(args.split_whitespace()).current_dir(&home.0);
    let mut process = Process::start(command.env("RUST_LOG", "server=debug,webhooks=info"));
    assert!(process.wait().success());
    let output = process.output();
    let lines = output.lines().filter_map(|line| line.split_once(" server] "));
    let mut record: Vec<Event> =
        lines.map(|(_, json)| serde_json::from_str(json).unwrap()).collect();
    record.sort_by(|a, b| a.at.total_cmp(&b.at));
    (record, process.line_after("runs begun: ").parse().unwrap())
}

#[test]
fn a_hanging_tenant_and_a_paused_one_keep_to_their_limit_while_the_others_finish() {
    const LIMIT: usize = 3;
    let tenants = [("hanging", "healthy"), ("paused", "limited"), ("flaky", "flaky")];
    // Webhooks 1 to 15 are the first tenant's, 16 to 30 the second's and 31 to 45 the third's.
    let saved = tenants.iter().flat_map(|tenant| [tenant; 15]).zip(1..);
    let saved =
        Vec::from_iter(saved.map(|((tenant, endpoint), id)| of_tenant(tenant, id, endpoint)));
    let home = Home::with_unfinished(SystemTime::now(), &saved);
    let args = format!("--hang hanging --stop-after 30 --workers 8 --tenant-limit {LIMIT}");
    let (record, runs) = run_recorded(&home, &format!("{args} --tenant-rate 100000"));
    let began = || record.iter().filter(|event| event.status.is_none());

    // No tenant ever had more requests under way than its limit.
    for (tenant, _) in tenants {
        let mut under_way = 0;
        for event in record.iter().filter(|event| event.tenant == tenant) {
            under_way = if event.status.is_none() { under_way + 1 } else { under_way - 1 };
            assert!(under_way <= LIMIT, "{event:?}");
        }
        assert_eq!(under_way, if tenant == "hanging" { LIMIT } else { 0 });
    }

    // Only requests that were handed out before a 429 was read can begin during its pause.
    let pauses = Vec::from_iter(record.iter().filter(|event| event.status == Some(429)));
    assert!(!pauses.is_empty());
    for pause in pauses {
        let during = |event: &&Event| pause.at < event.at && event.at < pause.at + 1.0;
        let early = Vec::from_iter(began().filter(|e| e.tenant == pause.tenant).filter(during));
        assert!(early.len() < LIMIT, "{early:?} began after {pause:?}");
    }

    // The other tenants finished while the first one hung, and it lost nothing.
    let delivered = record.iter().filter(|event| event.status == Some(200));
    let mut delivered = Vec::from_iter(delivered.map(|event| event.id));
    delivered.sort_unstable();
    assert_eq!(delivered, Vec::from_iter(16..=45));
    let mut left = Vec::from_iter(home.saved("unfinished").iter().map(id_of));
    left.sort_unstable();
    assert_eq!(left, Vec::from_iter(1..=15));

    // No run was spent on finding a tenant busy or paused.
    assert_eq!(runs, began().count());
}

#[test]
fn a_429_or_a_503_pauses_its_tenant_alone_and_the_pause_is_saved() {
    for (endpoint, pauses) in [("busy", true), ("maintenance", true), ("full", false)] {
        let saved = [
            of_tenant("shop", 1, endpoint),
            of_tenant("shop", 2, "healthy"),
            of_tenant("other", 3, "healthy"),
            of_tenant("other", 4, "healthy"),
        ];
        let home = Home::with_unfinished(SystemTime::now(), &saved);
        let log = home.run(&format!("{FAST} --workers 1 --retry-after 3600 --stop-after 2"));
        let order = Vec::from_iter(log.iter().map(|request| request.id));
        assert_eq!(order, if pauses { [1, 3, 4] } else { [1, 3, 2] }, "{endpoint}");

        for left in home.saved("unfinished") {
            let due_in: Duration = serde_json::from_value(left["due_in"].clone()).unwrap();
            assert_eq!(due_in > HOUR / 2, left["webhook"]["tenant"] == "shop", "{left}");
        }
    }
}

#[test]
fn a_tenant_keeps_to_its_rate_after_a_burst_of_ten() {
    let saved = Vec::from_iter((1..=20).map(|id| of_tenant("shop", id, "healthy")));
    let home = Home::with_unfinished(SystemTime::now(), &saved);
    let (record, _) = run_recorded(&home, "--tenant-rate 10");
    let began = Vec::from_iter(record.iter().filter(|event| event.status.is_none()));
    assert_eq!(began.len(), 20);
    for (event, count) in began.into_iter().zip(1..) {
        assert!(f64::from(count) <= 10.0 + 10.0 * event.at, "request {count}: {event:?}");
    }
}

#[test]
fn hanging_an_unknown_tenant_is_an_error() {
    let home = Home::new();
    let mut process = home.start(&format!("{FAST} --hang megastor"));
    assert_eq!(process.wait().code(), Some(1));
    assert!(process.output().contains(r#"--hang names "megastor""#));
    assert!(!home.state_file().exists());
}
