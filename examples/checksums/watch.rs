//! Tells which paths under DIR have changed.

use std::io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
use std::path::{Path, PathBuf};

use anyhow::Result;
use crossbeam_channel::Receiver;
use notify::event::{AccessKind, AccessMode};
use notify::{ErrorKind, Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;

use super::tree::Tree;

pub enum Change {
    At(PathBuf),
    /// Events were lost, so anything may have changed.
    Unknown,
}

pub struct Watch {
    watcher: Mutex<RecommendedWatcher>,
    pub changes: Receiver<Change>,
}

impl Watch {
    pub fn new(tree: &Tree) -> notify::Result<Self> {
        let (sender, changes) = crossbeam_channel::unbounded();
        // A send fails only when the program is ending.
        let send = move |change| drop(sender.send(change));
        let root = tree.path.clone();
        let watcher =
            notify::recommended_watcher(move |event: notify::Result<Event>| match event {
                Ok(event) if is_read(&event) => {}
                Ok(event) if !event.need_rescan() => {
                    let paths = event.paths.iter().filter_map(|path| path.strip_prefix(&root).ok());
                    paths.for_each(|path| send(Change::At(path.into())));
                }
                _ => send(Change::Unknown),
            })?;
        Ok(Self { watcher: Mutex::new(watcher), changes })
    }

    /// Watches one folder. A recursive watch would give up at the first that it cannot read.
    pub fn add(&self, tree: &Tree, folder: &Path) -> Result<()> {
        let path = tree.path.join(folder);
        let Err(error) = self.watcher.lock().watch(&path, RecursiveMode::NonRecursive) else {
            return Ok(());
        };
        // The scan notices a folder that is gone or locked. It does not notice that DIR has moved.
        match &error.kind {
            ErrorKind::PathNotFound => tree.check_in_place(),
            ErrorKind::Io(io)
                if matches!(io.kind(), NotFound | NotADirectory | PermissionDenied) =>
            {
                tree.check_in_place()
            }
            _ => Err(error.into()),
        }
    }
}

/// Hashing a file is itself an event, which must not have it hashed again.
fn is_read(event: &Event) -> bool {
    let written = AccessKind::Close(AccessMode::Write);
    matches!(event.kind, EventKind::Access(access) if access != written)
}
