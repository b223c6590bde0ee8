//! How a handler says that a run did not succeed.

mod chain;
mod find;
mod ticket;
mod wrapped;

use std::error::Error;
use std::fmt;
use std::time::Duration;

pub(crate) use self::chain::{Causes, QueueClosed, StopReason, Verdict, is_permanent, own_link};
use self::chain::{ErrorWithVerdict, VerdictLink, has_own_link, verdict_in};
pub(crate) use self::find::find;
pub use self::ticket::TicketError;
pub use self::wrapped::BoxError;
use self::wrapped::Wrapped;
use crate::util::panic::Panic;

/// A handler's error, and what the pool should do about it.
///
/// Any error converts into one that is retried with backoff, so `?` works. The constructors ask for
/// something else. It is not an `Error` itself, since that would rule out the conversion. So `?`
/// cannot turn it into a [`BoxError`], but [`into_error`](Self::into_error) can.
///
/// `{}` prints the error, and `{:#}` its whole chain of causes.
///
/// ```
/// use std::{fs, io, path::Path};
/// use requeue::Failure;
///
/// fn load(path: &Path) -> Result<Vec<u8>, Failure> {
///     fs::read(path).map_err(|error| match error.kind() {
///         io::ErrorKind::NotFound => Failure::permanent(error),
///         _ => error.into(),
///     })
/// }
/// assert!(load(Path::new("no such file")).unwrap_err().is_permanent());
/// ```
#[derive(Debug)]
pub struct Failure {
    error: Wrapped,
    pub(crate) verdict: Verdict,
}

impl Failure {
    /// Gives the key up at once, as for a row that can never be valid.
    ///
    /// That is logged as an error, and makes a job fail. Where "not found" is no failure, as in a controller whose
    /// object was deleted, return `Ok`.
    ///
    /// A run that a halt or an interruption has [stopped](crate::Stopped) is not given up by this.
    #[doc(alias = "TerminalError", alias = "fatal")]
    pub fn permanent(error: impl Into<Failure>) -> Self {
        Self { verdict: Verdict::GiveUp, ..error.into() }
    }

    /// Retries after `delay` instead of the backoff. No add makes that sooner. It counts towards the retry
    /// limit, which a [postponement](Self::postpone) does not.
    pub fn retry_after(error: impl Into<Failure>, delay: Duration) -> Self {
        Self { verdict: Verdict::RetryAfter(delay), ..error.into() }
    }

    /// Says that what is behind the key's group is down: a host or, in a queue without groups, the one
    /// service that all keys go to. This is a circuit breaker.
    ///
    /// - The group pauses for the queue's [backoff](crate::QueueBuilder::backoff), which grows with its
    ///   [failures in a row](crate::GroupStats::failures). Runs that began before the pause change nothing,
    ///   so eight workers that fail together count once.
    /// - After the pause one run, the *probe*, tries the host. Of the keys that are next at each priority, it has
    ///   the oldest. It holds the others back for 30 s at most, and then another may begin.
    /// - The key is retried. Only the failure that begins the streak uses up one of its retries.
    /// - A success, a postponement or any other error ends the streak, since the host has answered. So do
    ///   `resume`, and an hour with no pause, run or ready key. [`Stopped`](crate::Stopped), a panic and an
    ///   interrupted run leave it as it is.
    /// - In a batch, a group has failed if any of its keys gets this failure.
    ///
    /// A [service](crate::ThreadPool#jobs-and-services) waits for its host, however long. A job does not, and nor
    /// does a service that has set [`max_retries`](crate::PoolBuilder::max_retries). Once the streak has reached
    /// that limit, each probe that fails gives up its own key, and the group's keys that are ready then. Those get
    /// its failure with no call. So a crawl with a dead host ends.
    ///
    /// [`wait_settled`](crate::Queue::wait_settled) does not wait for the keys of a paused group.
    ///
    /// ```
    /// # use requeue::{Failure, Queue, ThreadPool};
    /// let queue = Queue::builder().fair_by(|(host, _page): &(&str, u32)| *host).build()?;
    /// queue.add_all((0..100).flat_map(|page| [("dead", page), ("alive", page)]))?;
    /// let pool = ThreadPool::builder(&queue).workers(8).max_retries(3).spawn(|&(host, _), _| match host {
    ///     "dead" => Err(Failure::retry_group("connection refused")),
    ///     _ => Ok(()),
    /// })?;
    /// assert!(pool.finish().unwrap_err().to_string().starts_with("100 key(s) failed"));
    /// let stats = queue.stats();
    /// assert_eq!((stats.succeeded, stats.given_up), (100, 100));
    /// assert!(stats.retried <= 10); // A plain error would have been retried 300 times.
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    #[doc(alias = "circuit_breaker", alias = "outage")]
    pub fn retry_group(error: impl Into<Failure>) -> Self {
        Self { verdict: Verdict::RetryGroup, ..error.into() }
    }

    /// Says "not now", as after HTTP 429: see [`Task::postpone`](crate::Task::postpone). It does not
    /// count towards the retry limit, so a key can be postponed for ever. Give `delay` a floor, since
    /// zero runs the key again at once.
    #[doc(alias = "Retry-After", alias = "429")]
    pub fn postpone(reason: impl Into<Failure>, delay: Duration) -> Self {
        Self { verdict: Verdict::Postpone(delay), ..reason.into() }
    }

    /// Like [`postpone`](Self::postpone), and [pauses](crate::Groups::pause_for) the key's group for
    /// as long: see [`Task::postpone_group`](crate::Task::postpone_group).
    ///
    /// It never gives up, so for a host that does not answer, use [`retry_group`](Self::retry_group).
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use requeue::{Failure, Queue, ThreadPool};
    /// let queue = Queue::builder().fair_by(|(host, _): &(&str, u32)| *host).build()?;
    /// queue.add_all([("busy", 1), ("busy", 2), ("calm", 1)])?;
    /// let _pool = ThreadPool::builder(&queue).workers(1).spawn(|&(host, _), _| match host {
    ///     "busy" => Err(Failure::postpone_group("429", Duration::from_secs(3600))),
    ///     _ => Ok(()),
    /// })?;
    /// queue.wait_settled()?;
    /// assert_eq!((queue.stats().postponed, queue.stats().succeeded), (1, 1));
    /// # Ok::<(), requeue::BoxError>(())
    /// ```
    pub fn postpone_group(reason: impl Into<Failure>, delay: Duration) -> Self {
        Self { verdict: Verdict::PostponeGroup(delay), ..reason.into() }
    }

    /// Whether it was made by [`permanent`](Self::permanent), or was found so by
    /// [`permanent_if`](crate::PoolBuilder::permanent_if).
    pub fn is_permanent(&self) -> bool {
        self.verdict == Verdict::GiveUp
    }

    /// Whether the handler panicked. The error's text then holds the panic's message.
    pub fn is_panic(&self) -> bool {
        self.verdict == Verdict::Panic
    }

    /// The error, for printing. To look for an error of some type, use [`find`](Self::find).
    pub fn error(&self) -> &(dyn Error + Send + Sync + 'static) {
        self.error.get()
    }

    /// The first error of type `E` in the whole chain of causes.
    ///
    /// It looks inside an `io::Error` and, with the default feature `anyhow`, inside an
    /// `anyhow::Error`, whether that has a context or not.
    ///
    /// ```
    /// use std::io::{Error, ErrorKind};
    /// use anyhow::Context;
    /// use requeue::Failure;
    ///
    /// let failure = Failure::from(std::fs::read("no such file").context("loading").unwrap_err());
    /// assert_eq!(failure.find::<Error>().map(Error::kind), Some(ErrorKind::NotFound));
    /// ```
    #[doc(alias = "downcast_ref")]
    pub fn find<E: Error + 'static>(&self) -> Option<&E> {
        find(self.error())
    }

    /// Turns this into a standard error, to pass through code that returns `anyhow::Error` or the
    /// like. Converting that back finds the verdict again, however it was wrapped.
    ///
    /// The verdict travels as one link in the source chain, which prints as `(permanent)` or similar.
    ///
    /// ```
    /// use anyhow::Context;
    /// use requeue::Failure;
    ///
    /// let result: anyhow::Result<()> = Err(Failure::permanent("no such user").into_error().into());
    /// assert!(Failure::from(result.context("sending mail").unwrap_err()).is_permanent());
    /// ```
    pub fn into_error(self) -> impl Error + Send + Sync + 'static {
        ErrorWithVerdict(VerdictLink { error: self.error, verdict: self.verdict })
    }

    pub(crate) fn panic(panic: Panic) -> Self {
        Self { error: Wrapped::new(panic), verdict: Verdict::Panic }
    }

    /// The source of an error that prints this failure elsewhere. If the library's own links are among the causes,
    /// it is a mark that ends the search for them, since they are about another run.
    fn as_source(&self) -> Option<&(dyn Error + 'static)> {
        if has_own_link(self.error()) { Some(&self.error) } else { self.error().source() }
    }
}

impl<E: Into<BoxError> + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = match Wrapped::new(error) {
            Wrapped::Boxed(error) if error.is::<ErrorWithVerdict>() => {
                let link = error.downcast::<ErrorWithVerdict>().expect("it is one").0;
                return Self { error: link.error, verdict: link.verdict };
            }
            error => error,
        };
        Self { verdict: verdict_in(error.get()).unwrap_or(Verdict::Retry), error }
    }
}

impl From<Failure> for Box<dyn Error> {
    fn from(failure: Failure) -> Self {
        Box::new(failure.into_error())
    }
}

/// `{}` prints the error, and `{:#}` the error and all its causes, as `outer: inner: root`.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() { Causes(self.error()).fmt(f) } else { fmt::Display::fmt(self.error(), f) }
    }
}
