//! Where the manifest goes.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use rustix::fs::{Mode, OFlags, Stat, fstat};
use rustix::io::Errno;
use tempfile::NamedTempFile;

use super::access::copy_access;
use super::tree::is_same_file;

/// A draft's name is this, a process id, a dash, and `DRAFT_RANDOM` letters and digits.
const DRAFT_START: &str = ".checksums-";
const DRAFT_RANDOM: usize = 6;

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

    /// Whether the absolute `path` is FILE, or this process's draft of it.
    pub fn owns(&self, path: &Path) -> bool {
        let Self::File(file) = self else { return false };
        let name = path.file_name().unwrap_or_default().as_bytes();
        path == file
            || (path.parent() == file.parent() && name.starts_with(draft_prefix().as_bytes()))
    }

    /// Whether standard output goes to this file, or it is a draft of any run, even a killed one.
    pub fn is_output(&self, path: &Path, file: &Stat) -> bool {
        let is_file = |stream| fstat(stream).is_ok_and(|stream| is_same_file(&stream, file));
        is_draft(path) || matches!(self, Self::Stream(stream) if is_file(stream))
    }

    pub fn write(&self, text: &[u8]) -> Result<()> {
        match self {
            Self::File(path) => {
                check_nothing_is_lost(path, text).and_then(|()| replace(path, text))
            }
            Self::Stream(stream) => match (&*stream).write_all(text) {
                // A reader such as `head` has all that it wants.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
                written => written.context("cannot write the manifest"),
            },
        }
    }
}

/// Refuses an empty manifest in place of an earlier run's. A disk that is not mounted looks empty.
pub fn check_nothing_is_lost(path: &Path, text: &[u8]) -> Result<()> {
    ensure!(
        !text.is_empty() || !fs::metadata(path).is_ok_and(|old| old.len() > 0),
        "found no file to list, so {path:?} is kept. Is the disk mounted? \
         If the folder is meant to be empty, delete that file first"
    );
    Ok(())
}

/// Replaces the file in one step, so that a reader never sees a part of `text`.
pub fn replace(path: &Path, text: &[u8]) -> Result<()> {
    write_and_rename(path, text).map_err(|error| anyhow!("cannot write {path:?}: {error}"))
}

fn write_and_rename(path: &Path, text: &[u8]) -> io::Result<()> {
    let draft = draft_of(path)?;
    let mut file = draft.as_file();
    file.write_all(text)?;
    file.sync_all()?;
    draft.persist(path)?;
    Ok(())
}

/// Makes a file beside `path`, with the same owner and mode. It is deleted unless it is persisted.
fn draft_of(path: &Path) -> io::Result<NamedTempFile> {
    let draft = tempfile::Builder::new()
        .prefix(&draft_prefix())
        .rand_bytes(DRAFT_RANDOM)
        .permissions(Permissions::from_mode(0o666)) // Less the umask, like any new file.
        .tempfile_in(path.with_file_name(""))?;
    // Without `NONBLOCK`, a FIFO that has taken the file's place would block the call.
    match rustix::fs::open(path, OFlags::NONBLOCK, Mode::empty()) {
        Err(Errno::NOENT) => {}
        old => copy_access(&old?.into(), draft.as_file())?,
    }
    Ok(draft)
}

fn draft_prefix() -> String {
    format!("{DRAFT_START}{}-", std::process::id())
}

fn is_draft(path: &Path) -> bool {
    let rest = path.file_name().and_then(|name| name.to_str()?.strip_prefix(DRAFT_START));
    rest.and_then(|rest| rest.split_once('-')).is_some_and(|(process, random)| {
        process.parse::<u32>().is_ok()
            && random.len() == DRAFT_RANDOM
            && random.bytes().all(|byte| byte.is_ascii_alphanumeric())
    })
}
