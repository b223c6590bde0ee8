//! Jobs whose feeds add several versions of each key, and whose result is known beforehand.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use requeue::{
    BoxError, Failure, Keyed, PoolBuilder, PoolErrorKind, Queue, RunContext, StopToken, Stopped,
    ThreadPool,
};

use crate::ledger::Key;
use crate::traffic::{backoff, controls, most_workers, short_delay};
use crate::watchdog::Watchdog;
use crate::workload::MAX_RETRIES;

const FEEDS: u64 = 3;
const KEYS_OF_A_FEED: u64 = 100;

type Version = Keyed<Key, u64>;

#[derive(Debug, thiserror::Error)]
#[error("this key never works")]
struct Hopeless;

struct Job {
    queue: Queue<Version>,
    keep_failed: usize,
    /// The last version of each key that a feed has tried to add.
    newest: Mutex<BTreeMap<Key, u64>>,
    adds: AtomicU64,
    /// The token fires after so many adds.
    stop_after: Option<u64>,
    stop: StopToken,
}

/// Runs and checks one job, and returns the number of operations.
pub fn job() -> u64 {
    let _watchdog = Watchdog::start();
    let (collects, keep_failed) = (fastrand::bool(), [0, 5, 10_000][fastrand::usize(..3)]);
    let builder = controls(fastrand::bool).backoff(backoff()).keep_failed(keep_failed);
    let job = Job {
        queue: builder.build().expect("the settings are valid"),
        keep_failed,
        newest: Mutex::default(),
        adds: AtomicU64::new(0),
        stop_after: (collects && fastrand::bool()).then(|| fastrand::u64(..FEEDS * KEYS_OF_A_FEED)),
        stop: StopToken::new(),
    };
    let given_up = if collects { job.collect() } else { job.run() };

    let failed: BTreeSet<_> = job.queue.take_failed().iter().map(|failed| failed.key.key).collect();
    assert_eq!(job.queue.stats().given_up, given_up as u64);
    assert_eq!(failed.len(), given_up.min(job.keep_failed));
    assert!(failed.iter().all(|&key| is_hopeless(key)), "{failed:?}");
    job.adds.into_inner()
}

impl Job {
    /// Checks the map, and returns how many keys were given up.
    fn collect(&self) -> usize {
        let results = self.pool().collect(handle).expect("failed keys are in the map");
        let versions = results.keys().map(|version| (version.key, version.value)).collect();
        assert_eq!(*self.newest.lock(), versions);

        let (mut given_up, mut stopped) = (0, BTreeSet::new());
        for (&Keyed { key, value }, result) in &results {
            match result {
                Ok(seen) => assert_eq!((*seen, is_hopeless(key)), (value, false), "key {key}"),
                Err(failure) if failure.find::<Stopped>().is_some() => _ = stopped.insert(key),
                Err(failure) => {
                    assert!(is_hopeless(key) && failure.find::<Hopeless>().is_some(), "{failure}");
                    given_up += 1;
                }
            }
        }
        assert_eq!(stopped, self.queue.snapshot().iter().map(|info| info.key.key).collect());
        assert!(stopped.is_empty() || self.stop_after.is_some(), "{stopped:?} were left");
        given_up
    }

    /// Checks that the job fails aloud, and returns how many keys were given up.
    fn run(&self) -> usize {
        let allows_failures = fastrand::bool();
        let pool = if allows_failures { self.pool().allow_failures() } else { self.pool() };
        let ended = pool.run(|version, context| handle(version, context).map(drop));
        let hopeless = self.newest.lock().keys().filter(|&&key| is_hopeless(key)).count();
        if allows_failures {
            let report = ended.expect("failures are allowed");
            assert_eq!(report.unfinished, []);
            assert_eq!(report.failed.len(), hopeless.min(self.keep_failed));
            assert!(!report.is_complete());
        } else {
            let error = ended.expect_err("keys have failed");
            assert_eq!(error.kind(), PoolErrorKind::KeysFailed);
            assert!(error.to_string().starts_with(&format!("{hopeless} key(s) failed")), "{error}");
        }
        hopeless
    }

    fn pool(&self) -> PoolBuilder<'_, Version> {
        let pool = ThreadPool::builder(&self.queue).workers(most_workers());
        let pool = pool.max_retries(MAX_RETRIES).stop_on(&self.stop).grace_period(short_delay());
        (0..FEEDS).fold(pool, |pool, feed| pool.feed(move |_| self.feed(feed)))
    }

    /// Each feed has its own keys, so the order of their versions is known.
    fn feed(&self, feed: u64) -> Result<(), BoxError> {
        for first in (0..KEYS_OF_A_FEED).step_by(4) {
            for version in 0..4 {
                for key in (first..first + 4).map(|index| feed * KEYS_OF_A_FEED + index) {
                    // A hopeless key is added once, so it must be given up once.
                    if version > 0 && (is_hopeless(key) || fastrand::bool()) {
                        continue;
                    }
                    if Some(self.adds.fetch_add(1, Relaxed)) == self.stop_after {
                        self.stop.stop();
                    }
                    self.newest.lock().insert(key, version);
                    self.queue.add(Keyed::new(key, version))?;
                }
            }
        }
        Ok(())
    }
}

fn is_hopeless(key: Key) -> bool {
    key % 11 < 2
}

/// Returns the version that it saw.
fn handle(version: &Version, context: &RunContext<Version>) -> Result<u64, Failure> {
    if is_hopeless(version.key) {
        // In a job, not even this brings the key back.
        context.repeat_every(short_delay());
        return Err(if version.key % 2 == 0 {
            Failure::permanent(Hopeless)
        } else {
            Hopeless.into()
        });
    }
    let may_fail = context.retries() < MAX_RETRIES;
    match fastrand::u8(..100) {
        0..15 if may_fail => Err("failed".into()),
        // Unlike `panic!`, this prints nothing.
        15..18 if may_fail => resume_unwind(Box::new("the handler panicked")),
        // This wrong value must not reach the map.
        18..28 if context.sleep(short_delay()).is_err() => Ok(u64::MAX),
        _ => Ok(version.value),
    }
}
