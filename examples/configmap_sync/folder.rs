//! An open folder, through which nothing outside it can be reached.
//!
//! `cap-std` keeps every path inside. On top of that, each call takes one plain name and follows no
//! symlink, so that a link inside DIR cannot lead to somebody else's files there.

use std::io::{self, ErrorKind, Write};
use std::path::Path;

use cap_fs_ext::{DirExt, FollowSymlinks, MetadataExt, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, File, Metadata, OpenOptions};
use service_support::access::copy_access;

pub struct Folder(Dir);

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
        std::fs::create_dir_all(path)?;
        Dir::open_ambient_dir(path, cap_std::ambient_authority()).map(Self)
    }

    /// Whether `path` leads to this folder.
    pub fn is_at(&self, path: &Path) -> io::Result<bool> {
        let there = match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            there => Metadata::from_just_metadata(there?),
        };
        let this = self.0.dir_metadata()?;
        Ok((this.dev(), this.ino()) == (there.dev(), there.ino()))
    }

    /// The folder as a file, which can be locked and synced.
    pub fn as_file(&self) -> io::Result<std::fs::File> {
        self.0.open(".").map(File::into_std)
    }

    pub fn names(&self) -> io::Result<Vec<String>> {
        self.0.entries()?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
    }

    pub fn entry(&self, name: &str) -> io::Result<Entry> {
        Ok(match self.0.symlink_metadata(plain(name)?) {
            Ok(found) if found.is_dir() => Entry::Folder(Self(self.0.open_dir_nofollow(name)?)),
            Ok(found) if found.is_file() => {
                // It may have been replaced by a symlink or a pipe just now.
                let mut options = OpenOptions::new();
                options.read(true).follow(FollowSymlinks::No).nonblock(true);
                Entry::File(self.0.open_with(name, &options)?)
            }
            Ok(_) => Entry::Other,
            Err(error) if error.kind() == ErrorKind::NotFound => Entry::Missing,
            Err(error) => return Err(error),
        })
    }

    /// Opens a folder, which is created if it is missing.
    pub fn create_folder(&self, name: &str) -> io::Result<Self> {
        ignoring(ErrorKind::AlreadyExists, self.0.create_dir(plain(name)?))?;
        match self.entry(name)? {
            Entry::Folder(folder) => Ok(folder),
            _ => Err(io::Error::other(format!("{name:?} is in the way: it is not a folder"))),
        }
    }

    /// Writes a new file, all the way to the disk. It gets the owner and mode of the file `like`.
    pub fn create_file(&self, name: &str, contents: &[u8], like: Option<File>) -> io::Result<()> {
        let file =
            self.0.open_with(plain(name)?, OpenOptions::new().write(true).create_new(true))?;
        let mut file = file.into_std();
        if let Some(old) = like {
            copy_access(&old.into_std(), &file)?;
        }
        file.write_all(contents)?;
        file.sync_all()
    }

    /// Moves a file over another in one step.
    pub fn rename(&self, name: &str, folder: &Self, new_name: &str) -> io::Result<()> {
        self.0.rename(plain(name)?, &folder.0, plain(new_name)?)?;
        folder.as_file()?.sync_all()
    }

    /// Removes a file, if it is there.
    pub fn remove_file(&self, name: &str) -> io::Result<()> {
        ignoring(ErrorKind::NotFound, self.0.remove_file(plain(name)?))
    }

    /// Removes a folder unless it holds something. True if no folder has that name any more.
    pub fn remove_if_empty(&self, name: &str) -> io::Result<bool> {
        let Err(error) = self.0.remove_dir(plain(name)?) else {
            return Ok(true);
        };
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Ok(true),
            ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists => Ok(false),
            _ => Err(error),
        }
    }
}

fn ignoring(kind: ErrorKind, result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == kind { Ok(()) } else { Err(error) })
}
