//! Hashes one file, and tells later whether the result still holds.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags};
use sha2::{Digest, Sha256};

#[derive(Clone, Copy)]
pub struct Hashed {
    pub digest: [u8; 32],
    /// Absent if the file was so fresh that another write could have left the same stamp.
    stamp: Option<Stamp>,
}

impl Hashed {
    /// Whether the file is certainly as it was when it was hashed.
    pub fn holds_for(&self, file: &Metadata) -> bool {
        self.stamp == Some(Stamp::of(file))
    }
}

/// Returns `None` if `path` is not a regular file.
pub fn hash(path: &Path, should_stop: impl Fn() -> bool) -> io::Result<Option<Hashed>> {
    // Since it was last looked at, it may have become a symlink, or a FIFO that blocks an open.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Ok(None);
    }
    let stamp = Some(Stamp::of(&metadata)).filter(Stamp::is_past);
    let mut hasher = Sha256::new();
    while io::copy(&mut (&file).take(1 << 20), &mut hasher)? > 0 {
        if should_stop() {
            return Err(io::ErrorKind::Interrupted.into());
        }
    }
    let digest = hasher.finalize().into();
    Ok(Some(Hashed { digest, stamp }))
}

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    len: u64,
    /// The time of the last status change, which unlike the modification time cannot be set back.
    changed: Duration,
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Self {
            inode: file.ino(),
            len: file.len(),
            changed: Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32),
        }
    }

    /// Whether the file system's clock, which may tick only every two seconds, has moved on.
    fn is_past(&self) -> bool {
        let tick = match self.changed.subsec_nanos() {
            0 => Duration::from_secs(2),
            _ => Duration::from_millis(50),
        };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        now.saturating_sub(self.changed) > tick
    }
}
