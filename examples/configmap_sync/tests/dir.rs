//! DIR as a whole: one that an older version wrote, and one that goes away.

use std::fs;
use std::path::Path;

use serde_json::json;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::controller::{terminate, tree};
use crate::process::Process;
use crate::script::{Script, configmap, wait_for_files};

/// The fixture is a DIR that version 0.1.0 wrote, for `shop/web`, `shop/old` and `billing/rates`.
#[test]
fn a_ledger_of_version_1_still_tells_what_may_be_replaced_and_deleted() {
    let (server, dir) = (Script::new(), TempDir::new().unwrap());
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/ledger-v1");
    for entry in WalkDir::new(&fixture).min_depth(1).into_iter().map(Result::unwrap) {
        let copy = dir.path().join(entry.path().strip_prefix(&fixture).unwrap());
        if entry.file_type().is_dir() {
            fs::create_dir(copy).unwrap();
        } else {
            fs::copy(entry.path(), copy).unwrap();
        }
    }
    fs::write(dir.path().join("shop/old/notes"), "foreign").unwrap();

    let web = configmap("shop/web", json!({"app.conf": "port = 8080\n", "motd": "hello\n"}));
    let (controller, _watch) = server.start(dir.path(), &[web]);
    let files = [
        ("shop/old/notes", "foreign"),
        ("shop/web/app.conf", "port = 8080\n"),
        ("shop/web/motd", "hello\n"),
    ];
    wait_for_files(dir.path(), &files);
    terminate(controller);
}

#[track_caller]
fn assert_lost(mut controller: Process, dir: &Path) {
    assert_eq!(controller.wait().code(), Some(1));
    let error = controller.line_after("\nconfigmap_sync: ");
    assert!(error.contains(&format!("{dir:?}")), "{error}");
    assert_eq!(error.matches("was deleted or moved").count(), 1, "{error}");
}

#[test]
fn losing_dir_or_its_ledger_is_an_error_even_while_nothing_changes() {
    let losses: [fn(&Path); 4] = [
        |dir| fs::remove_dir_all(dir).unwrap(),
        |dir| fs::remove_dir_all(dir.join(".configmap_sync")).unwrap(),
        |dir| fs::rename(dir, dir.with_file_name("moved")).unwrap(),
        |dir| {
            let above = dir.parent().unwrap();
            fs::rename(above, above.with_file_name("moved")).unwrap();
        },
    ];
    for lose in losses {
        let (server, home) = (Script::new(), TempDir::new().unwrap());
        let dir = home.path().join("above/dir");
        let (controller, _watch) = server.start(&dir, &[]);
        lose(&dir);
        assert_lost(controller, &dir);
    }
}

#[test]
fn nothing_is_written_into_a_dir_that_was_replaced() {
    let (server, home) = (Script::new(), TempDir::new().unwrap());
    let (dir, moved) = (home.path().join("dir"), home.path().join("moved"));
    let (controller, mut watch) = server.start(&dir, &[]);
    fs::rename(&dir, &moved).unwrap();
    fs::create_dir(&dir).unwrap();
    watch.event("ADDED", &configmap("ns/a", json!({"key": "text"})));

    assert_lost(controller, &dir);
    assert_eq!(tree(&moved).unwrap().len() + tree(&dir).unwrap().len(), 0);
}
