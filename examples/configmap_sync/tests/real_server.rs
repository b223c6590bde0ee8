//! The controller's life beside a real API server.

use std::fs::{self, File};
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;
use tempfile::{NamedTempFile, TempDir};

use crate::cluster::Cluster;
use crate::controller::{self, http, terminate, wait_for_tree};
use crate::process::Process;

const FOREIGN: [&str; 2] = ["notes.txt", "team-0/map-0/notes.txt"];

#[test]
#[ignore = "needs etcd, kube-apiserver, kubectl and promtool on PATH"]
fn files_follow_a_real_cluster_through_edits_outages_and_restarts() {
    let mut cluster = Cluster::start();
    let dir = TempDir::new().unwrap();
    let dir = dir.path();
    fs::create_dir_all(dir.join("team-0/map-0")).unwrap();
    for path in FOREIGN {
        fs::write(dir.join(path), "foreign").unwrap();
    }

    // The first list, which takes several pages.
    for team in 0..5 {
        cluster.create_namespace(&format!("team-{team}"));
    }
    create(&cluster, 0..500);
    let controller = controller::start(&cluster.url, dir);
    wait_until_in_step(&cluster, dir);
    assert_eq!(fs::read(dir.join("team-4/map-499/app.conf")).unwrap(), b"number = 499\n");
    assert_eq!(fs::read(dir.join("team-4/map-499/logo.bin")).unwrap(), [0, 255, 10]);

    // Live changes, with the longest names and about the largest value that there can be.
    edit(&cluster, 0..100);
    delete(&cluster, 0..50);
    create(&cluster, 500..520);
    let longest = "x".repeat(253);
    cluster.create("team-0", &longest, json!({"data": {&longest: "é".repeat(500_000)}}));
    cluster.create("team-0", "empty", json!({}));
    wait_until_in_step(&cluster, dir);
    assert!(!dir.join("team-1/map-1").exists());
    assert!(!dir.join("team-1/map-51/.hidden").exists());
    check_metrics(&controller);

    // The server restarts under the watch.
    cluster.restart_server();
    edit(&cluster, 100..120);
    delete(&cluster, 120..140);
    wait_until_in_step(&cluster, dir);

    // Changes that the controller cannot have seen, and that the server can no longer replay.
    controller.signal(Signal::STOP);
    cluster.restart_server();
    edit(&cluster, 140..160);
    delete(&cluster, 160..180);
    cluster.restart_server();
    let seen = controller.output().len();
    controller.signal(Signal::CONT);
    wait_until_in_step(&cluster, dir);
    assert!(controller.output()[seen..].contains("listing again"));

    // SIGTERM while the watch is silent, and changes while nothing runs.
    terminate(controller);
    edit(&cluster, 180..200);
    delete(&cluster, 200..220);
    assert!(dir.join("team-0/map-200/app.conf").exists());
    let controller = controller::start(&cluster.url, dir);
    wait_until_in_step(&cluster, dir);

    // The cluster comes back behind the version that the controller has seen.
    cluster.lose_database();
    cluster.create_namespace("team-1");
    create(&cluster, 1..2);
    wait_until_in_step(&cluster, dir);

    // And comes back ahead of it, so that a watch from that version would be accepted.
    controller.signal(Signal::STOP);
    cluster.lose_database();
    for team in 0..5 {
        cluster.create_namespace(&format!("team-{team}"));
    }
    create(&cluster, 2..100);
    controller.signal(Signal::CONT);
    wait_until_in_step(&cluster, dir);
    assert!(!dir.join("team-1/map-1").exists());
    terminate(controller);
}

fn key(number: u32) -> (String, String) {
    (format!("team-{}", number % 5), format!("map-{number}"))
}

fn create(cluster: &Cluster, numbers: Range<u32>) {
    for number in numbers {
        let (namespace, name) = key(number);
        let configmap = json!({
            "data": {"app.conf": format!("number = {number}\n"), ".hidden": ""},
            "binaryData": {"logo.bin": "AP8K"},
        });
        cluster.create(&namespace, &name, configmap);
    }
}

fn edit(cluster: &Cluster, numbers: Range<u32>) {
    for (namespace, name) in numbers.map(key) {
        let patch = json!({"data": {"app.conf": "edited", ".hidden": null, "added": name}});
        cluster.edit(&namespace, &name, patch);
    }
}

fn delete(cluster: &Cluster, numbers: Range<u32>) {
    for (namespace, name) in numbers.map(key) {
        cluster.delete(&namespace, &name);
    }
}

#[track_caller]
fn wait_until_in_step(cluster: &Cluster, dir: &Path) {
    wait_for_tree(dir, || {
        let mut files = cluster.files();
        files.extend(FOREIGN.map(|path| (path.to_owned(), b"foreign".to_vec())));
        files
    });
}

fn check_metrics(controller: &Process) {
    let url = controller.line_after("Serving metrics on ");
    assert!(url.starts_with("http://127.0.0.1:"), "{url}");
    let metrics = http().get(url).call().unwrap().body_mut().read_to_string().unwrap();
    let value = |name: &str| {
        let prefix = format!("{name}{{name=\"configmaps\"}} ");
        let value = metrics.lines().find_map(|line| line.strip_prefix(&prefix));
        value.and_then(|value| value.parse::<f64>().ok())
    };
    assert!(value("workqueue_adds_total") >= Some(500.0), "{metrics}");
    assert!(value("workqueue_work_duration_seconds_count") >= Some(500.0), "{metrics}");
    assert_eq!(value("workqueue_retries_total"), Some(0.0), "{metrics}");

    let scrape = NamedTempFile::new().unwrap();
    fs::write(&scrape, &metrics).unwrap();
    let mut promtool = Command::new("promtool");
    promtool.args(["check", "metrics"]).stdin(File::open(&scrape).unwrap());
    assert!(Process::start(&mut promtool).wait().success(), "{metrics}");
}
