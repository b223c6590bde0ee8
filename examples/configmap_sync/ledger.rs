//! Remembers what this program wrote, in `DIR/.configmap_sync`.
//!
//! A file or folder is entered before it is made and struck out after it is removed, so a crash
//! leaves nothing behind that the next start does not know as its own.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader};

use anyhow::{Context, bail, ensure};
use requeue::ObjectKey;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::folder::{Entry, Folder};

pub const FOLDER: &str = ".configmap_sync";

/// One ConfigMap's files, each with the digest of its contents: two while it is being replaced.
pub type Written = BTreeMap<String, BTreeSet<String>>;

#[derive(Serialize, Deserialize)]
struct Record {
    configmap: String,
    files: Written,
}

pub fn digest(contents: &[u8]) -> String {
    hex::encode(Sha256::digest(contents))
}

/// The ledger's file about a path. A digest fits in a file name, where the path might not.
fn about(path: &str, extension: &str) -> String {
    format!("{}.{extension}", digest(path.as_bytes()))
}

/// It needs no lock for a ConfigMap's record: the queue gives a key to one worker at a time.
pub struct Ledger(Folder);

impl Ledger {
    /// Also returns the keys that have a record.
    pub fn open(root: &Folder) -> anyhow::Result<(Self, Vec<ObjectKey>)> {
        let ledger = Self(root.create_folder(FOLDER)?);
        ensure!(ledger.0.try_lock()?, "another configmap_sync is using it");
        let mut keys = Vec::new();
        for name in ledger.0.names()? {
            if name.ends_with(".json") {
                if let Some(record) = ledger.read(&name)? {
                    keys.push(record.configmap.parse().with_context(|| damaged(&name))?);
                }
            }
        }
        Ok((ledger, keys))
    }

    pub fn record(&self, key: &ObjectKey) -> anyhow::Result<Option<Written>> {
        let record = self.read(&about(&key.to_string(), "json"))?;
        Ok(record.map(|record| record.files))
    }

    /// Even a ConfigMap with no files needs a record, or a later start would miss its folder.
    pub fn record_or_new(&self, key: &ObjectKey) -> anyhow::Result<Written> {
        let record = self.record(key)?;
        if record.is_none() {
            self.set_record(key, &Written::new())?;
        }
        Ok(record.unwrap_or_default())
    }

    pub fn set_record(&self, key: &ObjectKey, files: &Written) -> io::Result<()> {
        let record = Record { configmap: key.to_string(), files: files.clone() };
        let name = about(&record.configmap, "json");
        self.replace(key, &self.0, &name, &serde_json::to_vec(&record)?)
    }

    pub fn forget(&self, key: &ObjectKey) -> io::Result<()> {
        self.0.remove_file(&about(&key.to_string(), "new"))?;
        self.0.remove_file(&about(&key.to_string(), "json"))
    }

    pub fn has_folder(&self, path: &str) -> io::Result<bool> {
        let mark = self.0.entry(&about(path, "folder"))?;
        Ok(matches!(mark, Entry::File(_)))
    }

    pub fn add_folder(&self, path: &str) -> io::Result<()> {
        if !self.has_folder(path)? {
            self.0.create_file(&about(path, "folder"), path.as_bytes())?;
        }
        Ok(())
    }

    pub fn forget_folder(&self, path: &str) -> io::Result<()> {
        self.0.remove_file(&about(path, "folder"))
    }

    /// Writes a file for `key` here and then moves it into place, so no reader sees half of it.
    pub fn replace(
        &self,
        key: &ObjectKey,
        folder: &Folder,
        name: &str,
        contents: &[u8],
    ) -> io::Result<()> {
        let draft = about(&key.to_string(), "new");
        self.0.remove_file(&draft)?;
        self.0.create_file(&draft, contents)?;
        self.0.rename(&draft, folder, name)
    }

    fn read(&self, name: &str) -> anyhow::Result<Option<Record>> {
        match self.0.entry(name)? {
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
