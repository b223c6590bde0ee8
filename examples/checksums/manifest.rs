//! What is known about each path, and its text in the format of sha256sum.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Bound::{Excluded, Unbounded};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::hash::Hashed;

pub enum Entry {
    /// Its first run is still to end.
    Unread,
    Hashed(Hashed),
    Unreadable,
}

#[derive(Default)]
pub struct Manifest {
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// In the order of their bytes, as by `LC_ALL=C sort`.
    entries: BTreeMap<OsString, Entry>,
    unread: u64,
    /// Grows whenever a line of the text changes.
    version: u64,
}

impl Manifest {
    /// If `path` is new, makes the manifest incomplete until its entry is set.
    pub fn announce(&self, path: &Path) {
        let Table { entries, unread, .. } = &mut *self.table.lock();
        entries.entry(path.into()).or_insert_with(|| {
            *unread += 1;
            Entry::Unread
        });
    }

    /// Records what a run found, which is `None` if `path` gets no line.
    pub fn set(&self, path: &Path, entry: Option<Entry>) {
        let digest = |entry: &Option<Entry>| match entry {
            Some(Entry::Hashed(hashed)) => Some(hashed.digest),
            _ => None,
        };
        let mut table = self.table.lock();
        let new_digest = digest(&entry);
        let old = match entry {
            Some(entry) => table.entries.insert(path.into(), entry),
            None => table.entries.remove(path.as_os_str()),
        };
        table.unread -= u64::from(matches!(old, Some(Entry::Unread)));
        table.version += u64::from(digest(&old) != new_digest);
    }

    pub fn version(&self) -> u64 {
        self.table.lock().version
    }

    pub fn hashed(&self, path: &Path) -> Option<Hashed> {
        match self.table.lock().entries.get(path.as_os_str())? {
            Entry::Hashed(hashed) => Some(*hashed),
            _ => None,
        }
    }

    pub fn beneath(&self, folder: &Path) -> Vec<PathBuf> {
        let with_slash = folder.join("").into_os_string();
        let table = self.table.lock();
        let later = table.entries.range((Excluded(with_slash), Unbounded));
        later
            .map(|(path, _)| PathBuf::from(path))
            .take_while(|path| path.starts_with(folder))
            .collect()
    }

    /// How many paths have been read, and how many are known.
    pub fn progress(&self) -> (u64, u64) {
        let table = self.table.lock();
        let known = table.entries.len() as u64;
        (known - table.unread, known)
    }

    pub fn is_complete(&self) -> bool {
        self.table.lock().unread == 0
    }

    pub fn is_unreadable(&self, path: &Path) -> bool {
        matches!(self.table.lock().entries.get(path.as_os_str()), Some(Entry::Unreadable))
    }

    pub fn has_unreadable(&self) -> bool {
        let entries = &self.table.lock().entries;
        entries.values().any(|e| matches!(e, Entry::Unreadable))
    }

    /// Returns `None` while any path is unread, so that a part is never taken for the whole.
    pub fn text(&self) -> Option<Vec<u8>> {
        let table = self.table.lock();
        if table.unread > 0 {
            return None;
        }
        let mut text = Vec::new();
        for (path, entry) in &table.entries {
            if let Entry::Hashed(hashed) = entry {
                push_line(&mut text, hashed, Path::new(path));
            }
        }
        Some(text)
    }
}

fn push_line(text: &mut Vec<u8>, hashed: &Hashed, path: &Path) {
    let name = match path.as_os_str().as_bytes() {
        b"-" => b"./-", // To sha256sum, a bare dash is standard input.
        name => name,
    };
    if name.iter().any(|byte| b"\\\n\r".contains(byte)) {
        text.push(b'\\');
    }
    text.extend(format!("{:x}  ", hashed.digest).bytes());
    for &byte in name {
        match byte {
            b'\\' => text.extend(br"\\"),
            b'\n' => text.extend(br"\n"),
            b'\r' => text.extend(br"\r"),
            _ => text.push(byte),
        }
    }
    text.push(b'\n');
}
