//! The file that holds the state, for one run at a time.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use fs4::{FileExt, TryLockError};
use service_support::access::copy_access;
use tempfile::NamedTempFile;

use crate::state::State;

pub struct StateFile {
    /// The file itself, and not a symlink to it, which a save would replace.
    path: PathBuf,
    folder: PathBuf,
    /// `FILE.lock`. A lock on FILE would be lost with the first save, which replaces it.
    _lock: File,
}

impl StateFile {
    /// Locks the file until this is dropped or the program ends, and reads it.
    pub fn open(path: &Path) -> anyhow::Result<(Self, State)> {
        let open = || {
            let file = Self::lock(path)?;
            // Only a missing file is a fresh start: one that cannot be read may still hold webhooks.
            let state = match fs::read_to_string(&file.path) {
                Err(error) if error.kind() == ErrorKind::NotFound => State::empty(),
                json => State::parse(&json?)?,
            };
            anyhow::Ok((file, state))
        };
        open().with_context(|| format!("cannot load {path:?}, which is left as it is"))
    }

    fn lock(path: &Path) -> anyhow::Result<Self> {
        match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            found => ensure!(found?.is_file(), "it is not a file"),
        }
        // `canonicalize` fails for a link whose target is yet to be made. A loop of links was
        // refused above.
        let mut path = path::absolute(path)?;
        while let Ok(target) = path.read_link() {
            path.pop();
            path.push(target);
        }
        let folder = path.parent().context("it is not a file")?.to_owned();
        fs::create_dir_all(&folder)?;

        let mut lock_path = path.clone().into_os_string();
        lock_path.push(".lock");
        let lock = open_lock(lock_path.as_ref(), &path);
        let lock = lock.with_context(|| format!("cannot open {lock_path:?}"))?;
        match FileExt::try_lock(&lock) {
            Err(TryLockError::WouldBlock) => bail!("another run of webhooks is using it"),
            locked => locked?,
        }
        Ok(Self { path, folder, _lock: lock })
    }

    /// Replaces the file in one step, so that a crash leaves the old state or the new.
    pub fn save(&self, state: &State) -> anyhow::Result<()> {
        let replace = || {
            fs::create_dir_all(&self.folder)?;
            let mut draft = NamedTempFile::new_in(&self.folder)?;
            match File::open(&self.path) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                old => copy_access(&old?, draft.as_file())?,
            }
            writeln!(draft, "{}", serde_json::to_string_pretty(state)?)?;
            draft.as_file().sync_all()?;
            draft.persist(&self.path).map_err(|failed| failed.error)?;
            anyhow::Ok(())
        };
        replace().with_context(|| format!("cannot save {:?}", self.path))
    }
}

/// A new lock gets the state's owner and group, so that one user's run does not shut out the others.
fn open_lock(path: &Path, state: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.append(true).read(true);
    let lock = match options.clone().create_new(true).open(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return options.open(path),
        lock => lock?,
    };
    if let Ok(state) = File::open(state) {
        // The lock of a read-only state must stay writable. The first save reports any failure.
        if !state.metadata()?.permissions().readonly() {
            let _ = copy_access(&state, &lock);
        }
    }
    Ok(lock)
}
