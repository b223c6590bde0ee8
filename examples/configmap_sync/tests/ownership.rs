//! It never writes outside DIR, and deletes only what it wrote.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::json;
use tempfile::TempDir;

use crate::controller::{self, terminate, tree};
use crate::process::eventually;
use crate::script::{Script, configmap, wait_for_files};

fn put(dir: &Path, path: &str, text: &str) {
    let path = dir.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

#[test]
fn an_edit_replaces_files_whole_and_removes_keys() {
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    let first = configmap("ns/a", json!({"kept": "old", "dropped": "old"}));
    let (_controller, mut watch) = server.start(dir.path(), &[first]);
    wait_for_files(dir.path(), &[("ns/a/kept", "old"), ("ns/a/dropped", "old")]);
    let reader = File::open(dir.path().join("ns/a/kept")).unwrap();

    let mut edited = configmap("ns/a", json!({"kept": "new"}));
    edited["binaryData"] = json!({"bytes": "AAo="});
    watch.event("MODIFIED", &edited);
    wait_for_files(dir.path(), &[("ns/a/kept", "new"), ("ns/a/bytes", "\0\n")]);
    assert_eq!(io::read_to_string(reader).unwrap(), "old");
}

#[test]
fn a_restart_removes_what_was_deleted_meanwhile_and_nothing_foreign() {
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    let dir = dir.path();
    put(dir, "ns/a/same", "text");
    fs::create_dir_all(dir.join("prepared/b")).unwrap();
    let configmaps = [
        configmap("ns/a", json!({"same": "text", "ours": "text", "taken": "text"})),
        configmap("prepared/b", json!({"ours": "text"})),
        configmap("new/c", json!({"ours": "text"})),
    ];
    let (controller, _watch) = server.start(dir, &configmaps);
    let paths = ["ns/a/same", "ns/a/ours", "ns/a/taken", "prepared/b/ours", "new/c/ours"];
    wait_for_files(dir, &paths.map(|path| (path, "text")));
    drop(controller);

    put(dir, "ns/a/taken", "rewritten");
    put(dir, "ns/lookalike/key", "foreign");
    let (controller, _watch) = server.start(dir, &[]);
    let foreign = [
        ("ns/a/same", "text"),
        ("ns/a/taken", "rewritten"),
        ("ns/lookalike/key", "foreign"),
        ("prepared/b/", ""),
    ];
    wait_for_files(dir, &foreign);
    terminate(controller);
    wait_for_files(dir, &foreign);
}

#[test]
fn a_foreign_file_in_the_way_is_kept_until_its_owner_removes_it() {
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    put(dir.path(), "ns/a/contested", "foreign");
    let wanted = configmap("ns/a", json!({"contested": "ours", "free": "ours"}));
    let (controller, _watch) = server.start(dir.path(), &[wanted]);
    controller.line_after("which this program did not write");
    wait_for_files(dir.path(), &[("ns/a/contested", "foreign"), ("ns/a/free", "ours")]);

    fs::remove_file(dir.path().join("ns/a/contested")).unwrap();
    wait_for_files(dir.path(), &[("ns/a/contested", "ours"), ("ns/a/free", "ours")]);
}

#[test]
fn symlinks_are_neither_followed_nor_removed() {
    let (server, home) = (Script::new(), TempDir::new().unwrap());
    let (dir, outside) = (home.path().join("dir"), home.path().join("outside"));
    let mut configmaps =
        ["one/a", "two/b", "three/c"].map(|key| configmap(key, json!({"key": "old"})));
    let (controller, mut watch) = server.start(&dir, &configmaps);
    wait_for_files(&dir, &["one/a/key", "two/b/key", "three/c/key"].map(|path| (path, "old")));

    // A namespace, a ConfigMap and a file move out of DIR, and each leaves a link behind.
    fs::create_dir(&outside).unwrap();
    let links = [("one", "one"), ("two/b", "b"), ("three/c/key", "key")];
    for (link, target) in links {
        fs::rename(dir.join(link), outside.join(target)).unwrap();
        symlink(outside.join(target), dir.join(link)).unwrap();
    }
    let before = tree(&outside);

    for configmap in &mut configmaps {
        configmap["data"]["key"] = json!("new");
        watch.event("MODIFIED", configmap);
    }
    controller.line_after(r#""one" is in the way"#);
    controller.line_after(r#""b" is in the way"#);
    controller.line_after(r#"not replacing ["key"]"#);
    for configmap in &configmaps {
        watch.event("DELETED", configmap);
    }
    watch.event("ADDED", &configmap("last/d", json!({})));
    wait_for_files(&dir, &[("last/d/", "")]);
    terminate(controller);

    assert_eq!(tree(&outside), before);
    assert!(links.iter().all(|(link, _)| dir.join(link).is_symlink()));
}

#[test]
fn names_that_could_lead_elsewhere_are_refused() {
    let (server, home) = (Script::new(), TempDir::new().unwrap());
    let absolute = home.path().join("absolute").display().to_string();
    let data = json!({"key": "text"});
    let configmaps = [
        configmap("../up", data.clone()),
        configmap("ns/..", data.clone()),
        configmap("ns/../../up", data.clone()),
        configmap("/no-namespace", data.clone()),
        configmap(".configmap_sync/ledger", data.clone()),
        configmap("ns/two\nlines", data.clone()),
        configmap("ns/relative", json!({"../../../up": "text"})),
        configmap("ns/absolute", json!({absolute: "text"})),
        configmap("ns/good", data),
    ];
    let (controller, _watch) = server.start(&home.path().join("dir"), &configmaps);
    let refusals = || controller.output().lines().filter(|line| line.contains("refusing")).count();
    eventually("every refusal", || (refusals() == 8).then_some(()));
    wait_for_files(&home.path().join("dir"), &[("ns/good/key", "text")]);
    terminate(controller);

    let files = tree(home.path()).unwrap().into_iter();
    let written: Vec<_> = files.filter(|(_, text)| text == b"text").map(|(path, _)| path).collect();
    assert_eq!(written, ["dir/ns/good/key"]);
}

#[test]
fn a_ledger_that_is_in_use_damaged_or_a_symlink_is_an_error() {
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    let fails_with = |cause: &str| {
        let mut controller = controller::start(&server.url, &dir);
        assert_eq!(controller.wait().code(), Some(1));
        assert!(controller.output().contains(cause));
    };
    let (controller, _watch) = server.start(dir.path(), &[]);
    fails_with("another configmap_sync is using it");
    terminate(controller);

    put(dir.path(), ".configmap_sync/record.json", "{");
    fails_with("record.json is damaged");

    let outside = TempDir::new().unwrap();
    fs::remove_dir_all(dir.path().join(".configmap_sync")).unwrap();
    symlink(&outside, dir.path().join(".configmap_sync")).unwrap();
    fails_with("not a folder");
}

#[test]
#[cfg(target_os = "linux")]
fn an_edit_keeps_the_owner_mode_and_acl_of_a_file() {
    use test_support::access::{Access, UNUSUAL};

    for set_access in UNUSUAL {
        let (server, dir) = (Script::new(), TempDir::new().unwrap());
        let first = configmap("ns/a", json!({"key": "old"}));
        let (_controller, mut watch) = server.start(dir.path(), &[first]);
        wait_for_files(dir.path(), &[("ns/a/key", "old")]);
        let file = dir.path().join("ns/a/key");
        set_access(&file);
        let before = Access::of(&file);

        watch.event("MODIFIED", &configmap("ns/a", json!({"key": "new"})));
        wait_for_files(dir.path(), &[("ns/a/key", "new")]);
        assert_eq!(Access::of(&file), before);
    }
}

#[test]
fn an_unknown_field_in_the_ledger_is_refused_by_name() {
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    let record = json!({"configmap": "ns/a", "files": {}, "my_note": 1}).to_string();
    put(dir.path(), ".configmap_sync/record.json", &record);
    let mut controller = controller::start(&server.url, &dir);
    assert_eq!(controller.wait().code(), Some(1));
    assert!(controller.output().contains("unknown field `my_note`"));
}
