//! Makes one ConfigMap's folder equal to the ConfigMap, around whatever else is in DIR.

use std::collections::BTreeMap;
use std::io;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::api::ConfigMap;
use crate::folder::{Entry, Folder, plain};
use crate::ledger::{Ledger, Written, digest, split};

/// Contents by file name.
pub type Files<'a> = BTreeMap<&'a str, Vec<u8>>;

pub struct Mirror {
    dir: PathBuf,
    /// Workers share a namespace's folder, so they take turns to make and remove folders.
    root: Mutex<Folder>,
    ledger: Ledger,
}

impl Mirror {
    /// Also returns the paths of the ConfigMaps that earlier runs wrote.
    pub fn open(dir: &Path) -> anyhow::Result<(Self, Vec<String>)> {
        let open = || {
            let dir = path::absolute(dir)?;
            let root = Folder::create_root(&dir)?;
            let (ledger, paths) = Ledger::open(&root)?;
            anyhow::Ok((Self { dir, root: Mutex::new(root), ledger }, paths))
        };
        open().with_context(|| format!("cannot use {dir:?}"))
    }

    /// Fails if DIR is no longer the folder that was opened. Nobody would see what is written there.
    pub fn check_dir(&self) -> anyhow::Result<()> {
        let check = || {
            ensure!(self.root.lock().is_at(&self.dir)?, "it was deleted or moved");
            self.ledger.check_is_in(&self.dir)
        };
        check().with_context(|| format!("cannot use {:?}", self.dir))
    }

    /// Makes the folder of the ConfigMap at `path` hold `files`.
    pub fn write(&self, path: &str, files: &Files) -> anyhow::Result<()> {
        self.check_dir()?;
        let (namespace, name) = split(path)?;
        let mut record = self.ledger.record_or_new(path)?;
        let folder = {
            let root = self.root.lock();
            let parent = self.make_folder(&root, namespace, namespace)?;
            self.make_folder(&parent, name, path)?
        };
        let plan = Plan::new(&folder, files, &record)?;

        if !plan.to_write.is_empty() {
            for (name, digests) in plan.ours.clone() {
                record.entry(name).or_default().extend(digests);
            }
            self.ledger.set_record(path, &record)?;
        }
        for name in plan.to_write {
            let replaced = self.ledger.replace(path, &folder, name, &files[name]);
            replaced.with_context(|| format!("cannot write {name:?}"))?;
        }
        remove_files(&folder, &record, &plan.ours)?;
        if record != plan.ours {
            self.ledger.set_record(path, &plan.ours)?;
        }
        ensure!(
            plan.in_the_way.is_empty(),
            "not replacing {:?}, which this program did not write",
            plan.in_the_way
        );
        Ok(())
    }

    /// Removes what was written for a ConfigMap that is gone.
    pub fn remove(&self, path: &str) -> anyhow::Result<()> {
        self.check_dir()?;
        let Some(written) = self.ledger.record(path)? else {
            return Ok(());
        };
        let (namespace, name) = split(path)?;
        let parent = self.root.lock().entry(namespace)?;
        if let Entry::Folder(parent) = parent {
            if let Entry::Folder(folder) = parent.entry(name)? {
                remove_files(&folder, &written, &Written::new())?;
            }
            let root = self.root.lock();
            self.remove_folder(&parent, name, path)?;
            self.remove_folder(&root, namespace, namespace)?;
        }
        Ok(self.ledger.forget(path)?)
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

/// The ConfigMap's files, if all its names and values will do.
pub fn files_of(configmap: &ConfigMap) -> anyhow::Result<Files<'_>> {
    split(&configmap.path())?;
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
