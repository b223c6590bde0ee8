//! Remembers what this program wrote, in `DIR/.configmap_sync`.
//!
//! A file or folder is entered before it is made and struck out after it is removed, so a crash
//! leaves nothing behind that the next start does not know as its own.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use fs4::{FileExt, TryLockError};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::folder::{Entry, Folder, plain};

const FOLDER: &str = ".configmap_sync";

/// One ConfigMap's files, each with the digest of its contents: two while it is being replaced.
pub type Written = BTreeMap<String, BTreeSet<String>>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    configmap: String,
    files: Written,
}

pub fn digest(contents: &[u8]) -> String {
    hex::encode(Sha256::digest(contents))
}

/// Splits a ConfigMap's path into namespace and name, if both will do as folder names.
pub fn split(path: &str) -> anyhow::Result<(&str, &str)> {
    let (namespace, name) = path.split_once('/').unwrap_or(("", path));
    ensure!(!namespace.eq_ignore_ascii_case(FOLDER), "refusing {namespace:?} as a namespace");
    Ok((plain(namespace)?, plain(name)?))
}

/// The ledger's file about a path. A digest fits in a file name, where the path might not.
fn about(path: &str, extension: &str) -> String {
    format!("{}.{extension}", digest(path.as_bytes()))
}

/// It needs no lock for a ConfigMap's record: the queue gives a key to one worker at a time.
pub struct Ledger {
    folder: Folder,
    /// Keeps other processes out until this one ends.
    _lock: File,
}

impl Ledger {
    /// Also returns the paths of the ConfigMaps that have a record.
    pub fn open(root: &Folder) -> anyhow::Result<(Self, Vec<String>)> {
        let folder = root.create_folder(FOLDER)?;
        let lock = folder.as_file()?;
        match FileExt::try_lock(&lock) {
            Err(TryLockError::WouldBlock) => bail!("another configmap_sync is using it"),
            locked => locked?,
        }
        let ledger = Self { folder, _lock: lock };
        let mut paths = Vec::new();
        for name in ledger.folder.names()?.iter().filter(|name| name.ends_with(".json")) {
            if let Some(record) = ledger.read(name)? {
                split(&record.configmap).with_context(|| damaged(name))?;
                paths.push(record.configmap);
            }
        }
        Ok((ledger, paths))
    }

    /// Fails if the ledger is no longer in `dir`.
    pub fn check_is_in(&self, dir: &Path) -> anyhow::Result<()> {
        ensure!(self.folder.is_at(&dir.join(FOLDER))?, "its {FOLDER} was deleted or moved");
        Ok(())
    }

    pub fn record(&self, path: &str) -> anyhow::Result<Option<Written>> {
        let record = self.read(&about(path, "json"))?;
        Ok(record.map(|record| record.files))
    }

    /// Even a ConfigMap with no files needs a record, or a later start would miss its folder.
    pub fn record_or_new(&self, path: &str) -> anyhow::Result<Written> {
        let record = self.record(path)?;
        if record.is_none() {
            self.set_record(path, &Written::new())?;
        }
        Ok(record.unwrap_or_default())
    }

    pub fn set_record(&self, path: &str, files: &Written) -> io::Result<()> {
        let record = Record { configmap: path.to_owned(), files: files.clone() };
        let name = about(path, "json");
        self.replace(path, &self.folder, &name, &serde_json::to_vec(&record)?)
    }

    pub fn forget(&self, path: &str) -> io::Result<()> {
        self.folder.remove_file(&about(path, "new"))?;
        self.folder.remove_file(&about(path, "json"))
    }

    pub fn has_folder(&self, path: &str) -> io::Result<bool> {
        let mark = self.folder.entry(&about(path, "folder"))?;
        Ok(matches!(mark, Entry::File(_)))
    }

    pub fn add_folder(&self, path: &str) -> io::Result<()> {
        if !self.has_folder(path)? {
            self.folder.create_file(&about(path, "folder"), path.as_bytes(), None)?;
        }
        Ok(())
    }

    pub fn forget_folder(&self, path: &str) -> io::Result<()> {
        self.folder.remove_file(&about(path, "folder"))
    }

    /// Writes a file of the ConfigMap at `path` here, and then moves it into place, so no reader sees half of it.
    pub fn replace(
        &self,
        path: &str,
        folder: &Folder,
        name: &str,
        contents: &[u8],
    ) -> io::Result<()> {
        let draft = about(path, "new");
        self.folder.remove_file(&draft)?;
        let old = match folder.entry(name)? {
            Entry::File(old) => Some(old),
            _ => None,
        };
        self.folder.create_file(&draft, contents, old)?;
        self.folder.rename(&draft, folder, name)
    }

    fn read(&self, name: &str) -> anyhow::Result<Option<Record>> {
        match self.folder.entry(name)? {
            Entry::Missing => Ok(None),
            Entry::File(file) => serde_json::from_reader(BufReader::new(file))
                .map(Some)
                .with_context(|| damaged(name)),
            _ => bail!(damaged(name)),
        }
    }
}

fn damaged(name: &str) -> String {
    format!("the record {FOLDER}/{} is damaged", name.escape_debug())
}
