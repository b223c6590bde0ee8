//! Reads what is under DIR, and follows no symlink.
//!
//! Paths start from DIR, which is held open. So if DIR is renamed, its files do not look deleted.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, Stat, fstat, openat, stat, statat};
use rustix::io::Errno;

use super::hash::Stamp;

/// The path of DIR itself.
pub const ROOT: &str = "";

/// Opens a folder only to reach what is in it. With `PATH`, that causes no event for a watcher.
#[cfg(target_os = "linux")]
const REACH: OFlags = OFlags::DIRECTORY.union(OFlags::PATH);
#[cfg(not(target_os = "linux"))]
const REACH: OFlags = OFlags::DIRECTORY;

pub struct Tree {
    /// Where DIR was at the start: absolute, and free of symlinks.
    pub path: PathBuf,
    root: OwnedFd,
}

pub enum Found {
    Folder,
    File(Stat),
    /// A symlink or a special file.
    Other,
    Nothing,
}

pub struct Listing {
    /// The paths that may be files.
    pub files: Vec<PathBuf>,
    pub folders: Vec<PathBuf>,
    /// The folder's own, from after it was read.
    pub stamp: Stamp,
}

impl Tree {
    pub fn open(dir: &Path) -> io::Result<Self> {
        let path = dir.canonicalize()?;
        let root = rustix::fs::open(&path, OFlags::DIRECTORY, Mode::empty())?;
        Ok(Self { path, root })
    }

    /// Fails if DIR is no longer at its path. No event tells of a rename of a folder above it.
    pub fn check_in_place(&self) -> Result<()> {
        let path = &self.path;
        match unless_gone(stat(path)).with_context(|| format!("cannot read {path:?}"))? {
            Some(found) if is_same_file(&found, &fstat(&self.root)?) => Ok(()),
            _ => bail!("cannot read {path:?}: the folder is gone"),
        }
    }

    pub fn look(&self, path: &Path) -> io::Result<Found> {
        let found = self.parent_of(path);
        let found = found.and_then(|(at, name)| statat(at, name, AtFlags::SYMLINK_NOFOLLOW));
        Ok(match unless_gone(found)? {
            Some(found) if kind(&found).is_dir() => Found::Folder,
            Some(found) if kind(&found).is_file() => Found::File(found),
            Some(_) => Found::Other,
            None => Found::Nothing,
        })
    }

    /// Returns `None` if `path` is no longer a regular file.
    pub fn open_file(&self, path: &Path) -> io::Result<Option<File>> {
        // It may have become a FIFO, which would block a plain open.
        match unless_gone(self.open_path(path, OFlags::NONBLOCK))? {
            Some(file) if kind(&fstat(&file)?).is_file() => Ok(Some(file.into())),
            _ => Ok(None),
        }
    }

    pub fn list(&self, folder: &Path) -> io::Result<Listing> {
        let (mut files, mut folders) = (Vec::new(), Vec::new());
        let mut entries = Dir::new(self.open_path(folder, OFlags::DIRECTORY)?)?;
        for entry in &mut entries {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            match entry.file_type() {
                _ if name == "." || name == ".." => {}
                FileType::Directory => folders.push(folder.join(name)),
                // Some file systems give no type here. The path's own run finds it out.
                FileType::RegularFile | FileType::Unknown => files.push(folder.join(name)),
                _ => {}
            }
        }
        Ok(Listing { files, folders, stamp: Stamp::of(&entries.stat()?) })
    }

    fn open_path(&self, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
        let (parent, name) = self.parent_of(path)?;
        openat(parent, name, flags | OFlags::NOFOLLOW, Mode::empty())
    }

    /// Opens the folder that holds `path`, and returns it with the last name of `path`.
    fn parent_of<'p>(&self, path: &'p Path) -> Result<(OwnedFd, &'p OsStr), Errno> {
        let parent = Path::new(".").join(path.parent().unwrap_or(path));
        let name = path.file_name().unwrap_or(".".as_ref());
        // Linux 5.6 does in one call what the loop below does in one call for each level.
        #[cfg(target_os = "linux")]
        {
            let how = rustix::fs::ResolveFlags::NO_SYMLINKS;
            if let Ok(folder) = rustix::fs::openat2(&self.root, &parent, REACH, Mode::empty(), how)
            {
                return Ok((folder, name));
            }
        }
        let mut folder = rustix::io::dup(&self.root)?;
        for level in &parent {
            folder = openat(folder, level, REACH | OFlags::NOFOLLOW, Mode::empty())?;
        }
        Ok((folder, name))
    }
}

pub fn is_same_file(a: &Stat, b: &Stat) -> bool {
    (a.st_dev, a.st_ino) == (b.st_dev, b.st_ino)
}

fn kind(found: &Stat) -> FileType {
    FileType::from_raw_mode(found.st_mode)
}

/// Gives `None` if the path leads nowhere, or through a file or a symlink.
fn unless_gone<T>(result: Result<T, Errno>) -> io::Result<Option<T>> {
    match result {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        result => Ok(Some(result?)),
    }
}
