//! Where the manifest goes.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use tempfile::NamedTempFile;

pub enum Output {
    /// A regular file, replaced in one step. Its path is absolute and free of symlinks.
    File(PathBuf),
    /// Standard output, a device or a FIFO.
    Stream(File),
}

impl Output {
    /// Fails now if `path` cannot be written, but leaves its contents alone.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        match path {
            Some(path) => Self::at(path).with_context(|| format!("cannot write {path:?}")),
            None => Ok(Self::Stream(io::stdout().as_fd().try_clone_to_owned()?.into())),
        }
    }

    fn at(path: &Path) -> io::Result<Self> {
        match File::options().write(true).open(path) {
            Ok(file) if !file.metadata()?.is_file() => return Ok(Self::Stream(file)),
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ if path.as_os_str().as_bytes().ends_with(b"/") => {
                return Err(ErrorKind::IsADirectory.into());
            }
            _ => {}
        }
        // As with the shell's `>`, a symlink stands for its target, which need not exist yet.
        let mut path = std::path::absolute(path)?;
        while let Ok(target) = path.read_link() {
            path.set_file_name(target);
        }
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(ErrorKind::NotFound.into());
        };
        let path = folder.canonicalize()?.join(name);
        draft_of(&path)?;
        Ok(Self::File(path))
    }

    /// Whether `path` is FILE or a draft of it.
    pub fn owns(&self, path: &Path) -> bool {
        let Self::File(file) = self else { return false };
        let name = path.file_name().unwrap_or_default().as_bytes();
        path == file
            || (path.parent() == file.parent() && name.starts_with(draft_prefix().as_bytes()))
    }

    /// Whether standard output was redirected to this file.
    pub fn writes_to(&self, file: &Metadata) -> bool {
        let Self::Stream(stream) = self else {
            return false;
        };
        let same = |stream: Metadata| (stream.dev(), stream.ino()) == (file.dev(), file.ino());
        stream.metadata().is_ok_and(same)
    }

    pub fn write(&self, text: &[u8]) -> Result<()> {
        match self {
            Self::File(path) => {
                replace(path, text).map_err(|error| anyhow!("cannot write {path:?}: {error}"))
            }
            Self::Stream(stream) => match (&*stream).write_all(text) {
                // A reader such as `head` has all that it wants.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
                written => written.context("cannot write the manifest"),
            },
        }
    }
}

fn replace(path: &Path, text: &[u8]) -> io::Result<()> {
    let draft = draft_of(path)?;
    let mut file = draft.as_file();
    if let Ok(old) = fs::metadata(path) {
        file.set_permissions(old.permissions())?;
    }
    file.write_all(text)?;
    file.sync_all()?;
    draft.persist(path)?;
    Ok(())
}

/// Makes a file beside `path`, which is deleted unless it is persisted.
fn draft_of(path: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(&draft_prefix())
        .permissions(Permissions::from_mode(0o666)) // Less the umask, like any new file.
        .tempfile_in(path.with_file_name(""))
}

fn draft_prefix() -> String {
    format!(".checksums-{}-", std::process::id())
}
