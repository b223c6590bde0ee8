//! Hashes one file, and tells later whether the result still holds.

use std::fs::File;
use std::io::{self, Read};
use std::time::{Instant, SystemTime};

use rustix::fs::{Stat, fstat};
use sha2::digest::Output;
use sha2::{Digest, Sha256};

#[derive(Clone, Copy)]
pub struct Hashed {
    pub digest: Output<Sha256>,
    pub began: Instant,
    /// The file changed while it was read, so it may never have had these contents.
    pub is_torn: bool,
    /// Absent if the file was so fresh that another write could have left the same stamp.
    stamp: Option<Stamp>,
}

impl Hashed {
    pub fn of(file: &File, should_stop: impl Fn() -> bool) -> io::Result<Self> {
        let began = Instant::now();
        let before = Stamp::of(&fstat(file)?);
        let stamp = Some(before).filter(Stamp::is_past);
        let mut hasher = Sha256::new();
        while io::copy(&mut file.take(1 << 20), &mut hasher)? > 0 {
            if should_stop() {
                return Err(io::ErrorKind::Interrupted.into());
            }
        }
        let is_torn = Stamp::of(&fstat(file)?) != before;
        Ok(Self { digest: hasher.finalize(), began, is_torn, stamp })
    }

    /// Whether the file looks as it did when it was hashed. A write through `mmap` may not show.
    pub fn holds_for(&self, file: &Stat) -> bool {
        self.stamp == Some(Stamp::of(file))
    }
}

/// What changes when a file or folder is written or replaced. `i128` holds these numbers on every
/// system.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    device: i128,
    inode: i128,
    len: i128,
    /// The last status change, in nanoseconds. Unlike the modification time, it cannot be set back.
    changed: i128,
}

const SECOND: i128 = 1_000_000_000;

impl Stamp {
    pub fn of(file: &Stat) -> Self {
        let changed = i128::from(file.st_ctime) * SECOND + i128::from(file.st_ctime_nsec);
        Self {
            device: file.st_dev.into(),
            inode: file.st_ino.into(),
            len: file.st_size.into(),
            changed,
        }
    }

    /// Whether the file system's clock, which may tick only every two seconds, has moved on.
    fn is_past(&self) -> bool {
        let tick = if self.changed % SECOND == 0 { 2 * SECOND } else { SECOND / 20 };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        now.as_nanos() as i128 - self.changed > tick
    }
}
