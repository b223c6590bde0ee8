//! Starts the example, and reads what it wrote.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rustix::process::Signal;
use ureq::Agent;
use walkdir::WalkDir;

use crate::example::example;
use crate::process::{Process, WATCHDOG, eventually};

/// Contents by path. A folder's path ends in a slash, and it is listed only if it is empty.
pub type Tree = BTreeMap<String, Vec<u8>>;

pub fn command(server: &str, dir: impl AsRef<Path>) -> Command {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| example("configmap_sync"));
    let mut command = Command::new(&*PROGRAM);
    command.args(["--server", server, "--dir"]).arg(dir.as_ref());
    command.env_remove("RUST_LOG");
    command
}

pub fn start(server: &str, dir: impl AsRef<Path>) -> Process {
    Process::start(&mut command(server, dir))
}

#[track_caller]
pub fn terminate(mut controller: Process) {
    controller.signal(Signal::TERM);
    assert_eq!(controller.wait().code(), Some(0));
}

pub fn http() -> Agent {
    let config = Agent::config_builder().timeout_global(Some(WATCHDOG));
    config.proxy(None).build().into()
}

/// What is under `dir`, without the ledger and symlinks. `None` if it changed under the walk.
pub fn tree(dir: &Path) -> Option<Tree> {
    let mut tree = Tree::new();
    let walk = WalkDir::new(dir).min_depth(1).into_iter();
    for entry in walk.filter_entry(|entry| entry.path() != dir.join(".configmap_sync")) {
        let entry = entry.ok()?;
        let path = entry.path().strip_prefix(dir).unwrap().display();
        if entry.file_type().is_file() {
            tree.insert(path.to_string(), fs::read(entry.path()).ok()?);
        } else if entry.file_type().is_dir() && entry.path().read_dir().ok()?.next().is_none() {
            tree.insert(format!("{path}/"), Vec::new());
        }
    }
    Some(tree)
}

/// Waits until `dir` holds exactly what is expected.
#[track_caller]
pub fn wait_for_tree(dir: &Path, expected: impl Fn() -> Tree) {
    let mut last_difference = None;
    eventually("the files to be in step", || {
        let (found, expected) = (tree(dir)?, expected());
        let mut paths = found.keys().chain(expected.keys());
        let difference = paths.find(|path| found.get(*path) != expected.get(*path));
        if difference != last_difference.as_ref() {
            println!("first difference: {difference:?}");
            last_difference = difference.cloned();
        }
        difference.is_none().then_some(())
    });
}
