//! The state file: old ones, edited ones, shared ones and links.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::{FAST, HOUR, Home, id_of, of_tenant, unfinished};

/// Written by version 0.1.0, with `--rate 100000 --workers 1 --retry-after 30 --stop-after 50`.
const VERSION_1: &str = include_str!("fixtures/state-v1.json");

#[test]
fn a_state_of_version_1_opens_also_with_a_byte_order_mark_and_crlf() {
    for contents in [VERSION_1.to_owned(), format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"))] {
        let home = Home::new();
        fs::write(home.state_file(), contents).unwrap();
        let log = home.run(&format!("{FAST} --retry-after 0"));

        let delivered = log.iter().filter(|request| request.status == 200);
        let mut delivered: Vec<_> = delivered.map(|request| request.id).collect();
        delivered.sort_unstable();
        assert_eq!(delivered, [3, 15, 23, 35, 42, 43, 55]);
        // It had used two of its three retries.
        assert_eq!(log.iter().filter(|request| request.id == 9).count(), 2);
        let mut dead: Vec<_> = home.saved("dead_letters").iter().map(id_of).collect();
        dead.sort_unstable();
        assert_eq!(dead, [6, 9, 26, 29, 46, 49]);
        assert_eq!(home.saved("unfinished"), [] as [Value; 0]);
    }
}

#[test]
fn a_retry_that_is_pending_at_a_stop_still_counts() {
    let saved = [unfinished(1, "broken", Duration::ZERO, 0, 2), of_tenant("other", 2, "healthy")];
    let home = Home::with_unfinished(SystemTime::now(), &saved);
    let mut log = home.run(&format!("{FAST} --workers 1 --stop-after 1"));
    log.extend(home.run(&format!("{FAST} --workers 1 --stop-after 1")));
    assert_eq!(log.iter().filter(|request| request.id == 1).count(), 2);
}

#[test]
fn a_second_run_on_one_file_is_refused_under_any_name() {
    let saved =
        [unfinished(1, "healthy", Duration::ZERO, 0, 0), unfinished(2, "healthy", HOUR, 0, 0)];
    let home = Home::with_unfinished(SystemTime::now(), &saved);
    symlink("state.json", home.0.path().join("link.json")).unwrap();
    symlink(".", home.0.path().join("here")).unwrap();
    let first = home.start(FAST);
    first.line_after("worker-");
    let before = fs::read(home.state_file()).unwrap();

    for name in ["state.json", "link.json", "here/state.json"] {
        let mut second = home.start(&format!("--state {name}"));
        assert_eq!(second.wait().code(), Some(1));
        assert_eq!(second.output().lines().count(), 1);
        assert!(second.output().contains("another run of webhooks is using it"));
    }
    assert_eq!(fs::read(home.state_file()).unwrap(), before);
}

#[test]
fn a_symlink_stays_and_its_target_is_written_whether_or_not_it_exists() {
    let home = Home::new();
    let links = ["first.json", "links/second.json"].map(|link| home.0.path().join(link));
    fs::create_dir(home.0.path().join("links")).unwrap();
    symlink("links/second.json", &links[0]).unwrap();
    symlink("../state.json", &links[1]).unwrap();

    for left in [59, 58] {
        home.run("--state first.json --workers 1 --stop-after 1");
        assert_eq!(home.saved("unfinished").len(), left);
        assert!(links.iter().all(|link| link.is_symlink()));
    }
}

#[test]
fn a_folder_or_a_loop_of_links_is_an_error_that_leaves_nothing_behind() {
    let home = Home::new();
    fs::create_dir(home.0.path().join("folder")).unwrap();
    symlink("loop", home.0.path().join("loop")).unwrap();
    for (name, cause) in [("folder", "not a file"), ("loop", "symbolic links")] {
        let mut process = home.start(&format!("--state {name}"));
        assert_eq!(process.wait().code(), Some(1));
        assert!(process.output().contains(cause));
    }
    assert_eq!(fs::read_dir(&home.0).unwrap().count(), 2);
}

#[test]
fn an_unknown_field_is_refused_by_name_at_every_level() {
    for object in [
        "",
        "/as_of",
        "/unfinished/0",
        "/unfinished/0/webhook",
        "/unfinished/0/due_in",
        "/dead_letters/0",
        "/dead_letters/0/webhook",
    ] {
        let mut state: Value = serde_json::from_str(VERSION_1).unwrap();
        state.pointer_mut(object).unwrap()["my_note"] = json!("call them first");
        let home = Home::new();
        fs::write(home.state_file(), state.to_string()).unwrap();

        let mut process = home.start(&format!("{FAST} --retry-after 0"));
        assert_eq!(process.wait().code(), Some(1), "{object}");
        assert!(process.output().contains("unknown field `my_note`"), "{object}");
        assert_eq!(fs::read_to_string(home.state_file()).unwrap(), state.to_string());
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_save_keeps_the_owner_mode_and_acl_and_a_new_lock_gets_them() {
    use test_support::access::{Access, UNUSUAL};

    for set_access in UNUSUAL {
        let home = Home::with_unfinished(SystemTime::now(), &[of_tenant("shop", 1, "healthy")]);
        set_access(&home.state_file());
        let before = Access::of(&home.state_file());
        home.run(FAST);
        assert_eq!(home.saved("unfinished"), [] as [Value; 0]);
        assert_eq!(Access::of(&home.state_file()), before);
        assert_eq!(Access::of(&home.0.path().join("state.json.lock")), before);
    }
}
