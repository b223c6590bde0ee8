//! Makes one ConfigMap's folder equal to the ConfigMap, around whatever else is in DIR.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use requeue::{Failure, ObjectKey};
use sha2::{Digest, Sha256};

use crate::api::ConfigMap;
use crate::folder::{Entry, Folder, plain};
use crate::ledger::{self, Ledger, Written, digest};

type Files<'a> = BTreeMap<&'a str, Vec<u8>>;

pub struct Mirror {
    /// Workers share a namespace's folder, so they take turns to make and remove folders.
    root: Mutex<Folder>,
    ledger: Ledger,
}

impl Mirror {
    /// Also returns the keys that earlier runs wrote.
    pub fn open(dir: &Path) -> anyhow::Result<(Self, Vec<ObjectKey>)> {
        let root = Folder::create_root(dir)?;
        let (ledger, keys) = Ledger::open(&root)?;
        let root = Mutex::new(root);
        Ok((Self { root, ledger }, keys))
    }

    /// A bad name stays bad, so it is given up. A full disk or a file in the way is retried.
    pub fn write(&self, key: &ObjectKey, configmap: &ConfigMap) -> Result<(), Failure> {
        let namespace = namespace_of(key).map_err(Failure::permanent)?;
        let files = files_of(configmap).map_err(Failure::permanent)?;
        Ok(self.write_files(key, namespace, &files)?)
    }

    fn write_files(&self, key: &ObjectKey, namespace: &str, files: &Files) -> anyhow::Result<()> {
        let mut record = self.ledger.record_or_new(key)?;
        let folder = {
            let root = self.root.lock();
            let parent = self.make_folder(&root, namespace, namespace)?;
            self.make_folder(&parent, key.name(), &key.to_string())?
        };
        let plan = Plan::new(&folder, files, &record)?;

        if !plan.to_write.is_empty() {
            for (name, digests) in plan.ours.clone() {
                record.entry(name).or_default().extend(digests);
            }
            self.ledger.set_record(key, &record)?;
        }
        for name in plan.to_write {
            let replaced = self.ledger.replace(key, &folder, name, &files[name]);
            replaced.with_context(|| format!("cannot write {name:?}"))?;
        }
        remove_files(&folder, &record, &plan.ours)?;
        if record != plan.ours {
            self.ledger.set_record(key, &plan.ours)?;
        }
        ensure!(
            plan.in_the_way.is_empty(),
            "not replacing {:?}, which this program did not write",
            plan.in_the_way
        );
        Ok(())
    }

    /// Removes what was written for a ConfigMap that is gone.
    pub fn remove(&self, key: &ObjectKey) -> anyhow::Result<()> {
        let Some(written) = self.ledger.record(key)? else {
            return Ok(());
        };
        let namespace = namespace_of(key)?;
        let parent = self.root.lock().entry(namespace)?;
        if let Entry::Folder(parent) = parent {
            if let Entry::Folder(folder) = parent.entry(key.name())? {
                remove_files(&folder, &written, &Written::new())?;
            }
            let root = self.root.lock();
            self.remove_folder(&parent, key.name(), &key.to_string())?;
            self.remove_folder(&root, namespace, namespace)?;
        }
        Ok(self.ledger.forget(key)?)
    }

    fn make_folder(&self, parent: &Folder, name: &str, path: &str) -> io::Result<Folder> {
        if let Entry::Missing = parent.entry(name)? {
            self.ledger.add_folder(path)?;
        }
        parent.create_folder(name)
    }

    fn remove_folder(&self, parent: &Folder, name: &str, path: &str) -> io::Result<()> {
        if self.ledger.has_folder(path)? && parent.remove_if_empty(name)? {
            self.ledger.forget_folder(path)?;
        }
        Ok(())
    }
}

/// How a folder differs from its ConfigMap.
#[derive(Default)]
struct Plan<'a> {
    to_write: Vec<&'a str>,
    in_the_way: Vec<&'a str>,
    /// The record, once the plan is carried out.
    ours: Written,
}

impl<'a> Plan<'a> {
    fn new(folder: &Folder, files: &Files<'a>, record: &Written) -> anyhow::Result<Self> {
        let mut plan = Self::default();
        for (&name, contents) in files {
            let wanted = digest(contents);
            match (found(folder, name)?, record.contains_key(name)) {
                (Found::File(found), true) if found == wanted => {}
                // Somebody else's file will do, but does not become ours to delete.
                (Found::File(found), false) if found == wanted => continue,
                (Found::File(_), true) | (Found::Nothing, _) => plan.to_write.push(name),
                (Found::File(_), false) | (Found::Other, _) => {
                    plan.in_the_way.push(name);
                    continue;
                }
            }
            plan.ours.insert(name.to_owned(), [wanted].into());
        }
        Ok(plan)
    }
}

/// Removes the files that are not to be kept, unless they hold what somebody else wrote since.
fn remove_files(folder: &Folder, written: &Written, keep: &Written) -> anyhow::Result<()> {
    for (name, digests) in written.iter().filter(|(name, _)| !keep.contains_key(*name)) {
        if matches!(found(folder, name)?, Found::File(digest) if digests.contains(&digest)) {
            let removed = folder.remove_file(name);
            removed.with_context(|| format!("cannot remove {name:?}"))?;
        }
    }
    Ok(())
}

enum Found {
    Nothing,
    /// A regular file, with its digest.
    File(String),
    Other,
}

fn found(folder: &Folder, name: &str) -> anyhow::Result<Found> {
    let cannot_read = || format!("cannot read {name:?}");
    Ok(match folder.entry(name).with_context(cannot_read)? {
        Entry::Missing => Found::Nothing,
        Entry::File(mut file) => {
            let mut hasher = Sha256::new();
            io::copy(&mut file, &mut hasher).with_context(cannot_read)?;
            Found::File(hex::encode(hasher.finalize()))
        }
        Entry::Folder(_) | Entry::Other => Found::Other,
    })
}

/// The key's namespace, if both parts of the key will do as folder names.
fn namespace_of(key: &ObjectKey) -> anyhow::Result<&str> {
    let namespace = plain(key.namespace().unwrap_or_default())?;
    ensure!(
        !namespace.eq_ignore_ascii_case(ledger::FOLDER),
        "refusing {namespace:?} as a namespace"
    );
    plain(key.name())?;
    Ok(namespace)
}

fn files_of(configmap: &ConfigMap) -> anyhow::Result<Files<'_>> {
    let mut files = Files::new();
    for (name, text) in &configmap.data {
        files.insert(plain(name)?, text.clone().into_bytes());
    }
    for (name, encoded) in &configmap.binary_data {
        let bytes = BASE64_STANDARD.decode(encoded);
        files.insert(plain(name)?, bytes.with_context(|| format!("{name:?} is not base64"))?);
    }
    Ok(files)
}
