//! What a test can choose: the settings of a queue, and the steps taken on it.

use std::time::Duration;

pub type Key = u32;

#[derive(Clone, Debug)]
pub struct Settings {
    /// `None` leaves the default.
    pub backoff: Option<Curve>,
    pub retry_rate: Option<Pace>,
    pub run_rate: Option<Pace>,
    pub capacity: Option<usize>,
    /// The quiet time and the longest wait.
    pub debounce: Option<(Duration, Duration)>,
    pub serve_oldest_every: Option<u32>,
    /// A key's group is its remainder by this number.
    pub groups: Option<u32>,
}

/// The arguments of a `Backoff`.
#[derive(Clone, Copy, Debug)]
pub enum Curve {
    Exponential(Duration, Duration),
    Constant(Duration),
    FastSlow(Duration, Duration, u32),
    /// A custom function that goes round these delays, so that they can also fall.
    Cycle([Duration; 3]),
}

/// The arguments of a `Rate`.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub count: u32,
    pub per: Duration,
    pub burst: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Add(Key, Via),
    Remove(Key),
    TryTake,
    TakeTimeout,
    /// Ends a run. The number counts back from the newest run, and wraps round.
    End(usize, Verdict),
    Advance(Duration),
    WaitIdle,
    WaitSettled,
    Close,
    CloseNow,
}

/// The method that makes an add.
#[derive(Clone, Copy, Debug)]
pub enum Via {
    Add,
    AddRef,
    TryAdd,
    Enqueue,
    AddAfter(Duration),
    AddRateLimited,
    AddWith(Options),
    EnqueueWith(Options),
}

impl Via {
    /// The options that the method stands for.
    pub fn options(self) -> Options {
        let mut options = Options::default();
        match self {
            Self::Add | Self::AddRef | Self::TryAdd | Self::Enqueue => {}
            Self::AddAfter(delay) => options.after = Some(delay),
            Self::AddRateLimited => options.rate_limited = true,
            Self::AddWith(given) | Self::EnqueueWith(given) => options = given,
        }
        options
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub after: Option<Duration>,
    pub rate_limited: bool,
    pub priority: i32,
    pub reschedule: bool,
    pub retries: u32,
    pub ignore_capacity: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    Done,
    RequeueAfter(Duration),
    Retry,
    RetryAfter(Duration),
    GiveUp,
    Postpone(Duration),
    /// The task is dropped without a verdict.
    Dropped,
}
