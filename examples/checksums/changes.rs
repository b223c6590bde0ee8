//! Tells whether DIR held still between two scans.
//!
//! One scan proves nothing: a folder can move from a place that the scan has yet to list into one
//! that it has listed. But a move changes the stamps of the folders around it. So if a second scan
//! finds every stamp as before, the two have seen the whole tree.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::hash::Stamp;

#[derive(Default)]
pub struct Changes {
    folders: Mutex<HashMap<PathBuf, Stamp>>,
    /// Absent until the first comparison begins.
    found: Mutex<Option<Changed>>,
}

#[derive(Default)]
pub struct Changed {
    /// Folders in which a name came or went, so files may have been missed.
    pub folders: BTreeSet<PathBuf>,
    /// Files whose hash may be out of date.
    pub files: BTreeSet<PathBuf>,
}

impl Changed {
    pub fn is_empty(&self) -> bool {
        self.folders.is_empty() && self.files.is_empty()
    }
}

impl Changes {
    /// From now on, what a scan finds is compared with what the last one found.
    pub fn begin_comparing(&self) {
        *self.found.lock() = Some(Changed::default());
    }

    pub fn is_comparing(&self) -> bool {
        self.found.lock().is_some()
    }

    /// `stamp` is from after the listing.
    pub fn folder_listed(&self, folder: &Path, stamp: Stamp) {
        let before = self.folders.lock().insert(folder.into(), stamp);
        if before != Some(stamp) {
            self.note(folder, |found| &mut found.folders);
        }
    }

    /// On a file system with a coarse clock, the folder's stamp may not show this.
    pub fn vanished(&self, path: &Path) {
        self.note(path.parent().unwrap_or(path), |found| &mut found.folders);
    }

    pub fn file_changed(&self, file: &Path) {
        self.note(file, |found| &mut found.files);
    }

    pub fn is_empty(&self) -> bool {
        self.found.lock().as_ref().is_none_or(Changed::is_empty)
    }

    /// What the last comparison found.
    pub fn take(&self) -> Changed {
        self.found.lock().take().unwrap_or_default()
    }

    fn note(&self, path: &Path, list: impl Fn(&mut Changed) -> &mut BTreeSet<PathBuf>) {
        if let Some(found) = &mut *self.found.lock() {
            list(found).insert(path.into());
        }
    }
}
