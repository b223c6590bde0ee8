//! What a test can choose: the settings of a queue, and the steps taken on it.

use std::time::Duration;

use requeue::{DelayReason, Keyed};

pub type Key = u32;
pub type GroupName = u32;

/// What the real queue holds.
pub type Item = Keyed<Key, Value>;

/// Each add brings a value of its own. A merge adds up the sums.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Value {
    pub sum: u64,
    /// The number of the newest add in it, which shows the order of a merge.
    pub newest: u64,
}

/// Where an added key comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Producer,
    /// `add_ref`.
    Borrowed,
    /// `restore`.
    Saved,
    Handler,
}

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
    /// Whether it has `merge_with`.
    pub merges: bool,
    pub keep_failed: Option<usize>,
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
    pub retries: Retries,
    pub purpose: Purpose,
    /// Whether it has a `bisect_if`, which a failure passes if it blames a row.
    pub bisects: bool,
    /// Whether its `run_timeout` is so short that every run is past it.
    pub times_out: bool,
    pub has_hook: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retries {
    Default,
    AtMost(u32),
    Forever,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Service,
    /// A job that ends as soon as it is idle.
    UntilIdle,
    /// A job whose feed goes on until the queue closes.
    Feed,
}

/// What a handler does during a call. A number is the place of a key in its batch.
#[derive(Clone, Copy, Debug)]
pub enum Act {
    Add(Key, Options),
    /// With `None`, it asks the context of the whole batch.
    ShouldStop(Option<usize>),
    RequeueAfter(usize, Duration),
    RepeatEvery(usize, Duration),
}

/// How a handler ends a call.
#[derive(Clone, Debug)]
pub struct Ending {
    /// What it says about each key, through `fail` or `requeue_after`.
    pub own: Vec<Verdict>,
    /// What it returns.
    pub shared: Verdict,
    pub blames_a_row: bool,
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
    TakeFailed,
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
    /// The handler panics, or the holder of the task.
    Panic,
    /// A handler fails with `Stopped`, if it was told to stop. Only a pool has this.
    Stopped,
}
