//! What a test can choose: the settings of a queue, and the steps taken on it.

use std::time::Duration;

use requeue::DelayReason;

pub type Key = u32;
pub type GroupName = u32;

#[derive(Clone, Debug, Default)]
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
    pub group_limits: Option<Limits>,
    pub strict_backoff: bool,
    pub cooldown: Option<Duration>,
    pub time_waits: bool,
}

impl Settings {
    /// A queue without groups behaves like one with a single group.
    pub fn group_count(&self) -> u32 {
        self.groups.unwrap_or(1)
    }
}

/// The settings of a pool of one worker that takes batches.
#[derive(Clone, Copy, Debug)]
pub struct Batching {
    pub max_keys: usize,
    pub linger: Duration,
    pub per_group: bool,
    pub max_retries: u32,
}

/// The arguments of `GroupLimits`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub max_running: Option<usize>,
    pub rate: Option<Pace>,
    pub weight: Option<u32>,
    pub capacity: Option<usize>,
}

/// The fields of a `KeyInfo` that `restore` reads.
#[derive(Clone, Copy, Debug, Default)]
pub struct Saved {
    pub priority: i32,
    pub retries: u32,
    pub due_in: Duration,
    pub delayed_by: Option<DelayReason>,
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
    /// With `None`, through `add_all`.
    AddAll([Key; 4], Option<Options>),
    Restore(Key, Saved),
    Remove(Key),
    Cancel(Key),
    SetPriority(Key, i32),
    Track(Key),
    Flush,
    Pause,
    Resume,
    /// Does nothing on a queue without groups.
    Group(GroupName, GroupStep),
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

#[derive(Clone, Copy, Debug)]
pub enum GroupStep {
    SetLimits(Limits),
    Pause,
    PauseFor(Duration),
    Resume,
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
    AddTracked(Options),
}

impl Via {
    /// The options that the method stands for.
    pub fn options(self) -> Options {
        let mut options = Options::default();
        match self {
            Self::Add | Self::AddRef | Self::TryAdd | Self::Enqueue => {}
            Self::AddAfter(delay) => options.after = Some(delay),
            Self::AddRateLimited => options.rate_limited = true,
            Self::AddWith(given) | Self::EnqueueWith(given) | Self::AddTracked(given) => {
                options = given
            }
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
    pub interrupt: bool,
    pub retries: u32,
    pub ignore_capacity: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    Done,
    RequeueAfter(Duration),
    Retry,
    RetryAfter(Duration),
    RetryGroup,
    GiveUp,
    Postpone(Duration),
    PostponeGroup(Duration),
    /// The task is dropped without a verdict.
    Dropped,
    /// A handler fails with `Stopped`, if it was told to stop. Only a pool has this.
    Stopped,
}
