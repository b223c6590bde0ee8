//! What a queue's methods can return instead of a result.

use std::error::Error;
use std::sync::Arc;
use std::{fmt, io};

use crate::failure::{BoxError, QueueClosed};
use crate::util::setting::InvalidSetting;

fn closed_if(closed: bool) -> Option<&'static (dyn Error + 'static)> {
    closed.then_some(&QueueClosed)
}

/// A refused add, which hands the key back.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum AddError<K> {
    /// The queue is closed.
    Closed(K),
    /// The queue is at its [capacity](crate::QueueBuilder::capacity) and the add could wait no
    /// longer, or it holds 2³¹ keys, the most that any queue can.
    Full(K),
}

impl<K> AddError<K> {
    /// The key that was refused.
    pub fn into_key(self) -> K {
        let (Self::Closed(key) | Self::Full(key)) = self;
        key
    }
}

impl<K> fmt::Debug for AddError<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closed(_) => "Closed(..)",
            Self::Full(_) => "Full(..)",
        })
    }
}

impl<K> fmt::Display for AddError<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closed(_) => "the queue is closed",
            Self::Full(_) => "the queue is full",
        })
    }
}

impl<K> Error for AddError<K> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        closed_if(matches!(self, Self::Closed(_)))
    }
}

/// Why an [`Enqueuer`](crate::Enqueuer) added nothing.
#[non_exhaustive]
pub enum EnqueueError<K> {
    /// The key function failed.
    Key(BoxError),
    /// The queue refused the key.
    Add(AddError<K>),
}

impl<K> From<AddError<K>> for EnqueueError<K> {
    fn from(error: AddError<K>) -> Self {
        Self::Add(error)
    }
}

impl<K> fmt::Display for EnqueueError<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(error) => write!(f, "the key function failed: {error}"),
            Self::Add(error) => error.fmt(f),
        }
    }
}

impl<K> Error for EnqueueError<K> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Key(error) => error.source(),
            Self::Add(error) => error.source(),
        }
    }
}

impl<K> fmt::Debug for EnqueueError<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(error) => f.debug_tuple("Key").field(error).finish(),
            Self::Add(error) => f.debug_tuple("Add").field(error).finish(),
        }
    }
}

/// Why no key was handed out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TakeError {
    /// No key could run in the time allowed, but one may later.
    Empty,
    /// The queue is closed, and no key can run any more.
    Closed,
}

impl fmt::Display for TakeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Empty => "the queue is empty: no key is ready to run",
            Self::Closed => "the queue is closed",
        })
    }
}

impl Error for TakeError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        closed_if(*self == Self::Closed)
    }
}

/// Why a wait ended before its condition held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WaitError {
    /// The time ran out.
    Timeout,
    /// The queue is closed, nothing runs, and the keys that are left never will.
    Closed,
    /// The caller is one of the queue's own pool workers, and would wait for itself.
    WouldDeadlock,
}

impl fmt::Display for WaitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Timeout => "timed out waiting for the queue",
            Self::Closed => "the queue is closed with keys left",
            Self::WouldDeadlock => "a worker that waits for its own queue would deadlock",
        })
    }
}

impl Error for WaitError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        closed_if(*self == Self::Closed)
    }
}

/// Why a queue was not built, or a group's limits were not set.
///
/// That is a senseless setting, which the message names, or a refused thread, whose `io::Error` is
/// the [`source`](Error::source).
#[derive(Clone, Debug)]
pub struct BuildError(Cause);

#[derive(Clone, Debug)]
enum Cause {
    Setting(InvalidSetting),
    Spawn(Arc<io::Error>),
}

impl BuildError {
    pub(super) fn setting(setting: InvalidSetting) -> Self {
        Self(Cause::Setting(setting))
    }

    pub(super) fn spawn(error: io::Error) -> Self {
        Self(Cause::Spawn(Arc::new(error)))
    }
}

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Cause::Setting(setting) => setting.fmt(f),
            Cause::Spawn(error) => write!(f, "cannot start the delay thread: {error}"),
        }
    }
}

impl Error for BuildError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match &self.0 {
            Cause::Setting(_) => None,
            Cause::Spawn(error) => Some(&**error),
        }
    }
}
