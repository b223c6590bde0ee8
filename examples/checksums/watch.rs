//! Turns the file system's events into keys.

use std::io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
use std::path::Path;

use crossbeam_channel::{Receiver, select_biased};
use notify::event::{AccessKind, AccessMode};
use notify::{ErrorKind, Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use requeue::{AddOptions, BoxError, Queue, StopToken};

use crate::tree::Tree;
use crate::{BACKLOG, EDITED, Job};

pub struct Watch {
    watcher: Mutex<RecommendedWatcher>,
    changes: Receiver<notify::Result<Event>>,
}

impl Watch {
    pub fn new() -> notify::Result<Self> {
        let (sender, changes) = crossbeam_channel::unbounded();
        let watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            if !event.as_ref().is_ok_and(is_read) {
                let _ = sender.send(event); // Nobody listens once the program is ending.
            }
        })?;
        let watcher = Mutex::new(watcher);
        Ok(Self { watcher, changes })
    }

    /// Watches one folder. A recursive watch would give up at the first that it cannot read.
    pub fn add(&self, folder: &Path) -> notify::Result<()> {
        let watched = self.watcher.lock().watch(folder, RecursiveMode::NonRecursive);
        watched.or_else(|error| match &error.kind {
            // The scan finds these out for itself.
            ErrorKind::PathNotFound => Ok(()),
            ErrorKind::Io(io)
                if matches!(io.kind(), NotFound | NotADirectory | PermissionDenied) =>
            {
                Ok(())
            }
            _ => Err(error),
        })
    }

    /// Adds a key for each change, until either token fires.
    pub fn feed(
        &self,
        tree: &Tree,
        queue: &Queue<Job>,
        finish: &StopToken,
        stopping: &StopToken,
    ) -> Result<(), BoxError> {
        loop {
            let change = select_biased! {
                recv(stopping.receiver()) -> _ => return Ok(()),
                recv(finish.receiver()) -> _ => break,
                recv(self.changes) -> change => change?,
            };
            match change {
                Ok(event) if !event.need_rescan() => {
                    for path in event.paths.into_iter().filter(|p| !tree.output.owns(p)) {
                        queue.add_with(Job::Check(path), AddOptions::new().priority(EDITED))?;
                    }
                }
                _events_were_lost => {
                    tree.enqueue(queue, tree.root.into(), BACKLOG)?;
                }
            }
        }
        // The last event may still be on its way. A scan finds the edit, and hashes nothing else.
        tree.enqueue(queue, tree.root.into(), BACKLOG)?;
        Ok(())
    }
}

/// Hashing a file is itself an event, which must not have it hashed again.
fn is_read(event: &Event) -> bool {
    let written = AccessKind::Close(AccessMode::Write);
    matches!(event.kind, EventKind::Access(access) if access != written)
}
