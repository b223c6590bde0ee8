//! The handler, which makes the manifest true for one path.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use requeue::{AddError, AddOptions, Failure, Queue, RunContext, StopToken};
use rustix::fs::Stat;

use super::changes::Changes;
use super::hash::Hashed;
use super::manifest::{Entry, Manifest};
use super::output::Output;
use super::tree::{Found, Listing, ROOT, Tree};
use super::watch::Watch;

/// The key: a path to look at, starting from DIR.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Check(pub PathBuf);

/// The priority of a path that the watcher reported.
pub const EDITED: i32 = 2;
/// The priority of a path inside a folder that the watcher reported.
const IN_EDITED_FOLDER: i32 = 1;
/// The priority of a scan of the whole folder.
pub const BACKLOG: i32 = 0;

/// What the handler and the routines share. `run` blocks, so they can borrow it.
pub struct Job<'a> {
    pub queue: Queue<Check>,
    pub tree: Tree,
    pub manifest: Manifest,
    pub changes: Changes,
    pub watch: Option<Watch>,
    /// Asks a watch to finish its work.
    pub finish: StopToken,
    /// The file that is to be read even if its stamp is unchanged.
    pub rereading: Mutex<Option<PathBuf>>,
    output: &'a Output,
    /// When the last scans began. Without a watch, that is the start. No older hash is trusted.
    ending: OnceLock<Instant>,
}

impl<'a> Job<'a> {
    pub fn new(
        queue: Queue<Check>,
        tree: Tree,
        output: &'a Output,
        watch: Option<Watch>,
        finish: StopToken,
    ) -> Self {
        let (manifest, changes, rereading) = Default::default();
        let ending = if watch.is_some() { OnceLock::new() } else { Instant::now().into() };
        Self { queue, tree, manifest, changes, watch, finish, rereading, output, ending }
    }

    pub fn begin_ending(&self) {
        self.ending.get_or_init(Instant::now);
    }

    /// The handler. Only a path's own run changes its line, so one run per key is all the ordering
    /// that is needed. A folder's run adds keys for the paths beneath it.
    pub fn check(&self, path: &Path, ctx: &RunContext<Check>) -> Result<(), Failure> {
        if self.changes.is_comparing() && self.manifest.is_unreadable(path) {
            return Ok(()); // It has just had its retries, and the run fails for it.
        }
        // Before looking, so that if a folder above moves away now, its run finds this path.
        self.manifest.announce(path);
        // What used to be beneath this path may be gone, and no event says so for each file.
        let priority = ctx.priority().min(IN_EDITED_FOLDER);
        for known in self.manifest.beneath(path) {
            self.add_now(known, priority)?;
        }
        let hashed = match self.tree.look(path)? {
            Found::Folder => self.scan(path, priority, ctx).map(|()| None)?,
            Found::File(file) if !self.output.is_output(path, &file) => {
                self.read(path, &file, ctx)?
            }
            Found::File(_) | Found::Other => None,
            Found::Nothing => {
                self.changes.vanished(path);
                None
            }
        };
        self.manifest.set(path, hashed.map(Entry::Hashed));
        Ok(())
    }

    fn scan(&self, top: &Path, priority: i32, ctx: &RunContext<Check>) -> Result<(), Failure> {
        let mut to_list = vec![top.to_owned()];
        while let Some(folder) = to_list.pop() {
            ctx.check()?;
            // Watched first and listed second, so that a new file is either listed or reported.
            if let Some(watch) = &self.watch {
                watch.add(&self.tree, &folder)?;
            }
            match self.tree.list(&folder) {
                Ok(Listing { files, folders, stamp }) => {
                    if self.ending.get().is_some() {
                        self.changes.folder_listed(&folder, stamp);
                    }
                    to_list.extend(folders);
                    for file in files.into_iter().filter(|file| !self.is_own(file)) {
                        self.add_now(file, priority)?;
                    }
                }
                Err(error) if folder == top => return Err(error.into()),
                // As a key of its own, the folder has its own retries and holds nothing else up.
                Err(_) => self.add_now(folder, priority)?,
            }
        }
        Ok(())
    }

    fn read(
        &self,
        path: &Path,
        found: &Stat,
        ctx: &RunContext<Check>,
    ) -> Result<Option<Hashed>, Failure> {
        let old = self.manifest.hashed(path);
        if ctx.priority() < EDITED && old.is_some_and(|old| self.trusts(path, &old, found)) {
            return Ok(old);
        }
        let Some(file) = self.tree.open_file(path)? else {
            self.changes.vanished(path);
            return Ok(None);
        };
        let new = Hashed::of(&file, || ctx.should_stop())?;
        let changed = old.is_none_or(|old| old.digest != new.digest);
        // A watch owes the edits up to its signal, and this read began later than that.
        if new.is_torn || (changed && self.watch.is_none()) {
            self.changes.file_changed(path);
        }
        if changed && found.st_nlink > 1 && self.watch.is_some() && !self.finish.is_stopped() {
            // The file has other names, and an edit is reported under only one. A scan finds them.
            self.queue.add_with(Check(ROOT.into()), AddOptions::new().priority(BACKLOG))?;
        }
        Ok(Some(new))
    }

    fn trusts(&self, path: &Path, old: &Hashed, found: &Stat) -> bool {
        old.holds_for(found)
            && self.ending.get().is_none_or(|ending| old.began >= *ending)
            && self.rereading.lock().as_deref() != Some(path)
    }

    /// Adds a key with a delay of zero, which skips the debounce.
    pub fn add_now(&self, path: PathBuf, priority: i32) -> Result<(), AddError<Check>> {
        self.manifest.announce(&path);
        let now = AddOptions::new().after(Duration::ZERO).priority(priority);
        self.queue.add_with(Check(path), now).map(drop)
    }

    pub fn is_own(&self, path: &Path) -> bool {
        self.output.owns(&self.tree.path.join(path))
    }
}
