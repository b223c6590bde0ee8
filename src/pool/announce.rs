//! Telling the log and the hooks about a run.

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Display};
use std::time::Duration;

use log::Level;

use super::report::{Outcome, Run};
use crate::failure::{Causes, Failure};
use crate::state::{OutcomeKind, RunResult};
use crate::util::contain::Contained;
use crate::util::logging::{Text, emit, emit_at, enabled};
use crate::util::panic::{Panic, catch};

/// The line about a failed batch names so many of the keys that were given up.
const KEYS_NAMED: usize = 20;

pub(super) type Hook<'a, K> = Contained<Box<dyn Fn(&Run<'_, K>) + Send + Sync + 'a>>;

/// A run whose handler has returned.
pub(super) struct EndedRun<'k, K> {
    /// `None` if the key's `Clone` panicked.
    pub key: Option<&'k K>,
    pub retries: u32,
    pub waited: Option<Duration>,
    pub elapsed: Duration,
}

/// What a line is about.
pub(super) enum Subject<'k, K> {
    Key(Option<&'k K>),
    Batch(usize),
}

pub(super) struct Announcer<'w, K> {
    pub queue: &'w str,
    pub worker: usize,
    pub hooks: &'w [Hook<'w, K>],
}

impl<K: Debug> Announcer<'_, K> {
    pub fn call_hooks(&self, run: &EndedRun<'_, K>, outcome: Outcome<'_>) {
        let EndedRun { key: Some(key), retries, waited, elapsed } = *run else { return };
        let run = Run { key, worker: self.worker, retries, elapsed, waited, outcome };
        for hook in self.hooks {
            if let Err(panic) = catch(|| hook(&run)) {
                self.log_panic("on_finish", Subject::Key(Some(key)), &panic);
            }
        }
    }

    pub fn log_panic(&self, callback: &str, subject: Subject<'_, K>, panic: &Panic) {
        let (queue, worker, key) = (Text(self.queue), self.worker, Text(subject));
        emit!(Error, queue:%, worker, key:%; "{queue}: {callback} for {key} {}", Text(panic));
    }

    /// For a call of so many `keys`, which has not returned by its deadline.
    pub fn log_overdue(&self, first: Option<&K>, keys: usize) {
        let (queue, worker, key) = (Text(self.queue), self.worker, Text(Subject::Key(first)));
        let others =
            if keys > 1 { format!(", with {} other key(s),", keys - 1) } else { String::new() };
        emit!(Warn, queue:%, worker, key:%; "{queue}: {key}{others} has outlasted its run_timeout");
    }

    pub fn log_success(&self, run: &EndedRun<'_, K>) {
        self.log(Level::Debug, run, format_args!("succeeded in {:?}", run.elapsed));
    }

    pub fn log_failure(&self, run: &EndedRun<'_, K>, result: &RunResult<K>, failure: &Failure) {
        let why = Text(Causes(failure.error()));
        let log =
            |words: &dyn Display| self.log(level(result), run, format_args!("{words}: {why}"));
        match result.counts_as() {
            OutcomeKind::Succeeded | OutcomeKind::Halved => unreachable!("it is one key's failure"),
            OutcomeKind::Permanent => log(&"failed permanently"),
            OutcomeKind::Removed => log(&"failed after it was removed"),
            OutcomeKind::Postponed => log(&"was postponed"),
            OutcomeKind::Interrupted => log(&"was interrupted"),
            OutcomeKind::Unfinished => log(&"failed during shutdown and is left unfinished"),
            OutcomeKind::RetriesUsedUp if result.doom.is_some() => {
                log(&"was given up, since its group has used up its retries")
            }
            OutcomeKind::RetriesUsedUp => {
                log(&format_args!("was given up after {} retries", run.retries))
            }
            OutcomeKind::Retrying => log(&"failed and will be retried"),
        }
    }

    /// One line for all the `runs` that share a failure, at the level of the worst of them.
    pub fn log_batch_failure(&self, runs: &[(EndedRun<'_, K>, &RunResult<K>)], failure: &Failure) {
        // With no run, each key had a failure of its own, so this one changed nothing.
        let level = runs.iter().map(|(_, result)| level(result)).min().unwrap_or(Level::Debug);
        if !enabled(level) {
            return;
        }
        let (queue, worker, keys) = (Text(self.queue), self.worker, runs.len());
        let duration = runs.first().map(|(run, _)| run.elapsed).unwrap_or_default();
        let (outcomes, why) = (describe_outcomes(runs), Text(Causes(failure.error())));
        emit_at!(level, queue:%, worker, keys, duration:?; "{queue}: a batch of {keys} key(s) failed ({outcomes}): {why}");
    }

    fn log(&self, level: Level, run: &EndedRun<'_, K>, words: fmt::Arguments<'_>) {
        let (queue, worker, key) = (Text(self.queue), self.worker, Text(Subject::Key(run.key)));
        let (retries, duration) = (run.retries, run.elapsed);
        emit_at!(level, queue:%, worker, key:%, retries, duration:?; "{queue}: {key} {words}");
    }
}

fn level<K>(result: &RunResult<K>) -> Level {
    match result.counts_as() {
        OutcomeKind::Removed if result.outcome == OutcomeKind::Interrupted => Level::Debug,
        OutcomeKind::Succeeded | OutcomeKind::Postponed | OutcomeKind::Interrupted => Level::Debug,
        OutcomeKind::Removed | OutcomeKind::Halved => Level::Info,
        OutcomeKind::Unfinished | OutcomeKind::Retrying => Level::Warn,
        OutcomeKind::Permanent | OutcomeKind::RetriesUsedUp => Level::Error,
    }
}

/// Such as `2 given up: 7, 9; 498 will be retried`.
fn describe_outcomes<K: Debug>(runs: &[(EndedRun<'_, K>, &RunResult<K>)]) -> String {
    let mut keys_by_outcome = BTreeMap::<_, Vec<_>>::new();
    for (run, result) in runs {
        keys_by_outcome.entry(result.counts_as()).or_default().push(run.key);
    }
    let parts = keys_by_outcome.into_iter().map(|(outcome, keys)| {
        let count = keys.len();
        let words = match outcome {
            OutcomeKind::Halved => "will be tried in halves",
            OutcomeKind::Succeeded => "succeeded",
            OutcomeKind::Removed => "removed",
            OutcomeKind::Postponed => "postponed",
            OutcomeKind::Interrupted => "interrupted",
            OutcomeKind::Unfinished => "left unfinished",
            OutcomeKind::Retrying => "will be retried",
            OutcomeKind::Permanent | OutcomeKind::RetriesUsedUp => {
                let named = keys.iter().take(KEYS_NAMED);
                let named: Vec<_> = named.map(|&key| Text(Subject::Key(key)).to_string()).collect();
                let more = if count > KEYS_NAMED { ", …" } else { "" };
                return format!("{count} given up: {}{more}", named.join(", "));
            }
        };
        format!("{count} {words}")
    });
    parts.collect::<Vec<_>>().join("; ")
}

impl<K: Debug> Display for Subject<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(Some(key)) => key.fmt(f),
            Self::Key(None) => f.write_str("(a key that cannot be cloned)"),
            Self::Batch(keys) => write!(f, "a batch of {keys} key(s)"),
        }
    }
}

// By hand, since a derive would ask for `K: Copy`.
impl<K> Copy for EndedRun<'_, K> {}
impl<K> Clone for EndedRun<'_, K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Subject<'_, K> {}
impl<K> Clone for Subject<'_, K> {
    fn clone(&self) -> Self {
        *self
    }
}
