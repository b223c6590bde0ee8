//! Source chains, and the links by which the library knows its own errors inside any wrapper.
//!
//! A wrapper such as a boxed `anyhow::Error` hides the type of the error it holds, but not that error's
//! source. So whatever must be found again is one link further down.

use std::error::Error;
use std::fmt::{self, Display};
use std::time::Duration;

use super::wrapped::Wrapped;

pub(super) type AnyError = dyn Error + 'static;

/// An error and then its sources. The length is bounded, because a faulty chain can be a loop.
pub(super) fn links(error: &AnyError) -> impl Iterator<Item = &AnyError> {
    std::iter::successors(Some(error), |&error| error.source()).take(256)
}

/// One of the library's own links. What came through a ticket is about another run, so the search
/// ends there. This calls user code.
pub(crate) fn own_link<E: Error + 'static>(error: &AnyError) -> Option<&E> {
    links(error).take_while(|link| !link.is::<Wrapped>()).find_map(AnyError::downcast_ref)
}

/// This calls user code.
pub(super) fn has_own_link(error: &AnyError) -> bool {
    links(error)
        .any(|link| link.is::<VerdictLink>() || link.is::<QueueClosed>() || link.is::<StopReason>())
}

/// Shows an error and then its causes, as `outer: inner: root`.
pub(crate) struct Causes<'a>(pub &'a AnyError);

impl Display for Causes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_cause = |link: &&AnyError| {
            !(link.is::<VerdictLink>() || link.is::<QueueClosed>() || link.is::<Wrapped>())
        };
        let mut line = self.0.to_string();
        for source in links(self.0).skip(1).filter(is_cause) {
            let cause = format!(": {source}");
            // Some errors print their source themselves.
            if !line.ends_with(&cause) {
                line += &cause;
            }
        }
        f.write_str(&line)
    }
}

/// The source of every `Closed` error.
#[derive(Debug, thiserror::Error)]
#[error("it accepts no more keys")]
pub(crate) struct QueueClosed;

/// The source of a `Stopped` error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum StopReason {
    #[error("the pool is stopping")]
    Pool,
    #[error("it timed out")]
    Timeout,
    #[error("it was interrupted")]
    Interrupted,
}

/// What a handler, or the holder of a `Task`, says about its run. A failure is never `Done`.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Verdict {
    #[error("(done)")]
    Done,
    #[error("(to be retried)")]
    Retry,
    #[error("(to be retried after {0:?})")]
    RetryAfter(Duration),
    #[error("(to be retried, and its group is down)")]
    RetryGroup,
    #[error("(postponed for {0:?})")]
    Postpone(Duration),
    #[error("(postponed with its group for {0:?})")]
    PostponeGroup(Duration),
    #[error("(permanent)")]
    GiveUp,
    #[error("(a panic)")]
    Panic,
}

impl Verdict {
    /// Whether it asks for a retry, and is no panic. Only such a failure can be excused or made permanent.
    pub(crate) fn is_plain_failure(self) -> bool {
        matches!(self, Self::Retry | Self::RetryAfter(_) | Self::RetryGroup)
    }
}

/// The verdict that an error carries from `Failure::into_error`, if any. This calls user code.
pub(super) fn verdict_in(error: &AnyError) -> Option<Verdict> {
    own_link::<VerdictLink>(error).map(|link| link.verdict)
}

/// This calls user code.
pub(crate) fn is_permanent(error: &AnyError) -> bool {
    verdict_in(error) == Some(Verdict::GiveUp)
}

/// A failure as a standard error. It prints as the failure's error does.
#[derive(Debug)]
pub(super) struct ErrorWithVerdict(pub VerdictLink);

/// The link between an [`ErrorWithVerdict`] and the causes of its error.
#[derive(Debug)]
pub(super) struct VerdictLink {
    pub error: Wrapped,
    pub verdict: Verdict,
}

impl Display for ErrorWithVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self.0.error.get(), f)
    }
}

impl Error for ErrorWithVerdict {
    fn source(&self) -> Option<&AnyError> {
        // A plain retry is the default, so it needs no link.
        if self.0.verdict == Verdict::Retry { self.0.source() } else { Some(&self.0) }
    }
}

impl Display for VerdictLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.verdict.fmt(f)
    }
}

impl Error for VerdictLink {
    fn source(&self) -> Option<&AnyError> {
        self.error.source()
    }
}
