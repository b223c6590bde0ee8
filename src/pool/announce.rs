//! Telling the log and the hooks about a run.

use std::fmt::{self, Debug};
use std::time::Duration;

use super::worker::Worker;
use super::{Failure, Outcome, Run};
use crate::contain::{Panic, catch};
use crate::logging::{Chain, Text, emit};

impl<K: Debug> Worker<'_, K> {
    /// Logs a run, and tells the hooks.
    pub fn announce(&self, key: Option<&K>, elapsed: Duration, outcome: Outcome<'_>) {
        let (worker, retries) = (self.context.worker(), self.context.retries());
        self.log(Text(Key(key)), elapsed, outcome);
        if let Some(key) = key {
            let run = Run { key, worker, retries, elapsed, outcome };
            for hook in &self.policy.on_finish {
                if let Err(panic) = catch(|| hook(&run)) {
                    self.log_panic("on_finish", Some(key), &panic);
                }
            }
        }
    }

    pub fn log_panic(&self, callback: &str, key: Option<&K>, panic: &Panic) {
        let (queue, worker, key) = (Text(&self.queue.name), self.context.worker(), Text(Key(key)));
        emit!(Error, queue:%, worker, key:%; "{queue}: {callback} for {key} {}", Text(panic));
    }

    fn log(&self, key: impl fmt::Display, duration: Duration, outcome: Outcome<'_>) {
        let (queue, worker, retries) =
            (Text(&self.queue.name), self.context.worker(), self.context.retries());
        macro_rules! line {
            ($level:ident, $($words:tt)+) => {
                emit!($level, queue:%, worker, key:%, retries, duration:?; "{queue}: {key} {}", format_args!($($words)+))
            };
        }
        fn why(failure: &Failure) -> impl fmt::Display {
            Text(Chain(failure.error()))
        }
        match outcome {
            Outcome::Succeeded => line!(Debug, "succeeded in {duration:?}"),
            Outcome::Postponed(f) => line!(Debug, "was postponed: {}", why(f)),
            Outcome::Removed(f) => line!(Info, "failed after it was removed: {}", why(f)),
            Outcome::GaveUp(f) if f.is_permanent() => line!(Info, "failed permanently: {}", why(f)),
            Outcome::Retrying(f) => line!(Warn, "failed and will be retried: {}", why(f)),
            Outcome::Unfinished(f) => {
                line!(Warn, "failed during shutdown and is left unfinished: {}", why(f))
            }
            Outcome::GaveUp(f) => line!(Error, "was given up after {retries} retries: {}", why(f)),
        }
    }
}

/// Shows a key, or that there is none to show because its `Clone` panicked.
pub(super) struct Key<'k, K>(pub Option<&'k K>);

impl<K: Debug> fmt::Display for Key<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(key) => key.fmt(f),
            None => f.write_str("(a key that cannot be cloned)"),
        }
    }
}
