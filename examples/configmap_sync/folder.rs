//! An open directory, through which nothing outside it can be reached.
//!
//! Every call takes one plain name, works relative to the descriptor and follows no symlink. So
//! neither a name from the server nor a symlink that appears at a bad moment leads elsewhere.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{self as at, AtFlags, Dir, FileType, FlockOperation, Mode, OFlags};
use rustix::io::Errno;

pub struct Folder(OwnedFd);

/// What is found under a name.
pub enum Entry {
    Missing,
    File(File),
    Folder(Folder),
    /// A symlink, a device, a pipe or a socket.
    Other,
}

/// Accepts the names that Kubernetes accepts as a ConfigMap's keys.
pub fn plain(name: &str) -> io::Result<&str> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    let is_special = name == "." || name.starts_with("..");
    if (1..=253).contains(&name.len()) && name.bytes().all(allowed) && !is_special {
        return Ok(name);
    }
    let message = format!("refusing {name:?} as a file name");
    Err(io::Error::new(ErrorKind::InvalidInput, message))
}

impl Folder {
    /// Opens the path that the user chose, which alone may lead through symlinks.
    pub fn create_root(path: &Path) -> io::Result<Self> {
        fs::create_dir_all(path)?;
        Ok(Self(File::open(path)?.into()))
    }

    /// Keeps other processes from locking it until this one ends. False if one already has.
    pub fn try_lock(&self) -> io::Result<bool> {
        match at::flock(&self.0, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::WOULDBLOCK) => Ok(false),
            locked => Ok(locked.map(|()| true)?),
        }
    }

    pub fn names(&self) -> io::Result<Vec<String>> {
        Dir::read_from(&self.0)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    pub fn entry(&self, name: &str) -> io::Result<Entry> {
        let stat = match at::statat(&self.0, plain(name)?, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => return Ok(Entry::Missing),
            stat => stat?,
        };
        Ok(match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => Entry::File(self.open(name, OFlags::NONBLOCK)?.into()),
            FileType::Directory => Entry::Folder(Self(self.open(name, OFlags::DIRECTORY)?)),
            _ => Entry::Other,
        })
    }

    /// Opens a folder, which is created if it is missing.
    pub fn create_folder(&self, name: &str) -> io::Result<Self> {
        match at::mkdirat(&self.0, plain(name)?, Mode::from_raw_mode(0o777)) {
            Err(Errno::EXIST) => {}
            created => created?,
        }
        match self.entry(name)? {
            Entry::Folder(folder) => Ok(folder),
            _ => Err(io::Error::other(format!("{name:?} is in the way: it is not a folder"))),
        }
    }

    /// Writes a new file, all the way to the disk.
    pub fn create_file(&self, name: &str, contents: &[u8]) -> io::Result<()> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        let mut file = File::from(self.open(name, flags)?);
        file.write_all(contents)?;
        file.sync_all()
    }

    /// Moves a file over another in one step.
    pub fn rename(&self, name: &str, folder: &Self, new_name: &str) -> io::Result<()> {
        at::renameat(&self.0, plain(name)?, &folder.0, plain(new_name)?)?;
        Ok(at::fsync(&folder.0)?)
    }

    /// Removes a file, if it is there.
    pub fn remove_file(&self, name: &str) -> io::Result<()> {
        match at::unlinkat(&self.0, plain(name)?, AtFlags::empty()) {
            Err(Errno::NOENT) => Ok(()),
            removed => Ok(removed?),
        }
    }

    /// Removes a folder unless it holds something. True if no folder has that name any more.
    pub fn remove_if_empty(&self, name: &str) -> io::Result<bool> {
        match at::unlinkat(&self.0, plain(name)?, AtFlags::REMOVEDIR) {
            Ok(()) | Err(Errno::NOENT | Errno::NOTDIR) => Ok(true),
            Err(Errno::NOTEMPTY | Errno::EXIST) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    fn open(&self, name: &str, flags: OFlags) -> io::Result<OwnedFd> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(at::openat(&self.0, plain(name)?, flags, Mode::from_raw_mode(0o666))?)
    }
}
