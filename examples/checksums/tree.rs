//! The handler: makes the manifest true for one path.
//!
//! Only a path's own run changes its line. A folder's run adds keys for the paths beneath it, so
//! the queue's one run per key is all the ordering that is needed.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use requeue::{AddError, AddOptions, Added, Failure, Queue, RunContext};
use walkdir::WalkDir;

use crate::hash::hash;
use crate::manifest::{Entry, Manifest};
use crate::output::Output;
use crate::watch::Watch;
use crate::{BACKLOG, EDITED, IN_EDITED_FOLDER, Job};

pub struct Tree<'a> {
    /// DIR, absolute and free of symlinks. Every key starts with it.
    pub root: &'a Path,
    pub manifest: Manifest<'a>,
    pub output: &'a Output,
    watch: Option<&'a Watch>,
}

impl<'a> Tree<'a> {
    pub fn new(root: &'a Path, output: &'a Output, watch: Option<&'a Watch>) -> Self {
        Self { root, manifest: Manifest::new(root), output, watch }
    }

    /// Has `path` checked without waiting for the debounce.
    pub fn enqueue(
        &self,
        queue: &Queue<Job>,
        path: PathBuf,
        priority: i32,
    ) -> Result<Added, AddError<Job>> {
        self.manifest.announce(&path);
        let now = AddOptions::new().after(Duration::ZERO).priority(priority);
        queue.add_with(Job::Check(path), now)
    }

    pub fn check(&self, path: &Path, ctx: &RunContext<Job>) -> Result<(), Failure> {
        // Before looking, so that if a folder above moves away now, its run finds this path.
        self.manifest.announce(path);
        // What used to be beneath this path may be gone, and no event says so for each file.
        let priority = ctx.priority().min(IN_EDITED_FOLDER);
        for known in self.manifest.beneath(path) {
            self.enqueue(ctx.queue(), known, priority)?;
        }

        let entry = match self.look(path)? {
            Some(found) if found.is_dir() => self.scan(path, priority, ctx).map(|()| None)?,
            _ if path == self.root => return Err("the folder is gone".into()),
            Some(found) if found.is_file() && !self.output.writes_to(&found) => {
                self.read(path, &found, ctx)?
            }
            _ => None,
        };
        self.manifest.set(path, entry);
        Ok(())
    }

    /// Says what is at `path`, if it can be reached without following a symlink.
    fn look(&self, path: &Path) -> io::Result<Option<Metadata>> {
        let mut reached = self.root.to_owned();
        let mut found = unless_gone(fs::symlink_metadata(&reached))?;
        for name in self.manifest.relative(path) {
            if !found.is_some_and(|found| found.is_dir()) {
                return Ok(None);
            }
            reached.push(name);
            found = unless_gone(fs::symlink_metadata(&reached))?;
        }
        Ok(found)
    }

    fn scan(&self, folder: &Path, priority: i32, ctx: &RunContext<Job>) -> Result<(), Failure> {
        for entry in WalkDir::new(folder).follow_root_links(false) {
            if ctx.should_stop() {
                return Err("interrupted".into());
            }
            let path = match entry {
                // The walk has not listed this folder yet, so a new file is listed or reported.
                Ok(entry) if entry.file_type().is_dir() => {
                    self.watch.map_or(Ok(()), |watch| watch.add(entry.path()))?;
                    continue;
                }
                Ok(entry) if entry.file_type().is_file() => entry.into_path(),
                Ok(_) => continue,
                Err(error) => match error.path() {
                    // As a key of its own, it has its own retries and holds nothing else up.
                    Some(path) if path != folder => path.to_owned(),
                    _ => return Err(error.into_io_error().ok_or("a symlink loop")?.into()),
                },
            };
            if !self.output.owns(&path) {
                self.enqueue(ctx.queue(), path, priority)?;
            }
        }
        Ok(())
    }

    fn read(
        &self,
        path: &Path,
        found: &Metadata,
        ctx: &RunContext<Job>,
    ) -> Result<Option<Entry>, Failure> {
        if ctx.priority() < EDITED {
            if let Some(unchanged) = self.manifest.hashed(path).filter(|old| old.holds_for(found)) {
                return Ok(Some(Entry::Hashed(unchanged)));
            }
        } else if found.nlink() > 1 {
            // The file has other names, and an edit is reported under only one.
            let rescan = AddOptions::new().priority(BACKLOG);
            ctx.queue().add_with(Job::Check(self.root.into()), rescan)?;
        }
        let hashed = unless_gone(hash(path, || ctx.should_stop()))?;
        Ok(hashed.flatten().map(Entry::Hashed))
    }
}

fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}
