//! Amounts that `merge_with` adds up. What was stored, failed or left must be exactly what was accepted.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use requeue::{
    AddError, AddOptions, BatchContext, Failed, Failure, KeyInfo, Keyed, Outcome, Queue, Stats,
    Stopped, ThreadPool,
};

use crate::ledger::Key;
use crate::seen::Event;
use crate::traffic::{SHORT, backoff, controls, most_workers, resize, short_delay};
use crate::workload::{Builder, MAX_RETRIES, Workload};

type Amount = Keyed<Key, u64>;

/// Neighbouring keys have their own totals, so an amount that goes to the wrong key shows too.
const COLUMNS: usize = 16;

#[derive(Default)]
struct Total([AtomicU64; COLUMNS]);

impl Total {
    fn add(&self, amount: &Amount) {
        self.0[amount.key as usize % COLUMNS].fetch_add(amount.value, Relaxed);
    }

    fn columns(&self) -> [u64; COLUMNS] {
        self.0.each_ref().map(|column| column.load(Relaxed))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("some row is refused")]
struct Refused;

/// No key is removed or periodic here, since the one drops an amount and the other shows it again.
pub struct Sums {
    queue: Queue<Amount>,
    has_batches: bool,
    operations: AtomicU64,
    /// For how many more calls the host is down.
    outage: AtomicU64,
    accepted: Total,
    /// As the handler sees it, and as the hook does.
    stored: Total,
    succeeded: Total,
    /// As the list of failed keys has it, and as the hook sees it.
    failed: Total,
    given_up: Total,
}

impl Sums {
    /// Turns on each control for which `choose` says so.
    pub fn new(choose: fn() -> bool) -> Arc<Self> {
        let builder = controls::<Amount>(choose).backoff(backoff()).keep_failed(usize::MAX);
        let builder = if choose() { builder.cooldown(SHORT) } else { builder };
        let builder = if fastrand::bool() { builder.strict_backoff() } else { builder };
        let queue = builder.merge_with(|older, newer| older.value += newer.value).build();
        let (operations, outage, accepted, stored, succeeded, failed, given_up) =
            Default::default();
        Arc::new(Self {
            queue: queue.expect("the settings are valid"),
            has_batches: choose() || choose(),
            operations,
            outage,
            accepted,
            stored,
            succeeded,
            failed,
            given_up,
        })
    }

    /// Keys come from a narrow window that slides on, so most adds merge, and many come during a run.
    fn nearby_amount(&self) -> Amount {
        amount_for(self.operations() / 4 + fastrand::u64(..8))
    }

    fn add<T>(
        &self,
        amount: Amount,
        add: impl FnOnce(Amount) -> Result<T, AddError<Amount>>,
    ) -> Result<(), AddError<Amount>> {
        add(amount.clone()).map(|_| self.accepted.add(&amount))
    }

    fn add_in_any_way(&self, amount: Amount) -> Result<(), AddError<Amount>> {
        let (queue, options) = (&self.queue, AddOptions::new().priority(fastrand::i32(-2..=2)));
        self.add(amount, |amount| match fastrand::u8(..20) {
            0 => queue.try_add(amount),
            1 => queue.add_rate_limited(amount),
            2 | 3 => queue.add_after(amount, short_delay()),
            4 => queue.add_with(amount, options.after(short_delay()).reschedule()),
            5 | 6 => queue.add_with(amount, options.interrupt()),
            7 | 8 => queue.restore(KeyInfo::new(amount)),
            9 | 10 => queue.add_ref(&amount),
            11..14 => queue.add_with(amount, options),
            _ => queue.add(amount),
        })
    }

    fn handle_batch(&self, rows: &[Amount], context: &BatchContext<Amount>) -> Result<(), Failure> {
        let is_marked = |_: &Amount| fastrand::u8(..20) == 0;
        let marks: Vec<_> = rows.iter().map(is_marked).collect();
        for index in (0..rows.len()).filter(|&index| marks[index]) {
            let is_final = fastrand::bool();
            context.fail(index, if is_final { Failure::permanent("bad") } else { "busy".into() });
        }
        let others = rows.iter().zip(marks).filter(|(_, is_marked)| !is_marked);
        self.store(others.map(|(row, _)| row), || context.sleep(short_delay()))
    }

    /// Stores all the rows, or none.
    fn store<'a>(
        &self,
        rows: impl IntoIterator<Item = &'a Amount>,
        sleep: impl FnOnce() -> Result<(), Stopped>,
    ) -> Result<(), Failure> {
        if self.outage.fetch_update(Relaxed, Relaxed, |calls| calls.checked_sub(1)).is_ok() {
            return Err(Failure::retry_group("the host is down"));
        }
        match fastrand::u8(..100) {
            0..10 => return Err("failed".into()),
            10..15 => return Err(Refused.into()),
            15..18 => return Err(Failure::permanent("failed for good")),
            18..20 => return Err(Failure::retry_after("busy", short_delay())),
            20..22 => return Err(Failure::postpone("not now", short_delay())),
            22 => return Err(Failure::postpone_group("too many", short_delay())),
            // Unlike `panic!`, this prints nothing.
            23..26 => resume_unwind(Box::new("the handler panicked")),
            26 => self.outage.store(fastrand::u64(..8), Relaxed),
            27..32 => self.add(self.nearby_amount(), |amount| self.queue.add(amount))?,
            32..40 if sleep().is_err() => {
                Event::OkAfterStop.note();
                return Ok(());
            }
            _ => {}
        }
        rows.into_iter().for_each(|row| self.stored.add(row));
        Ok(())
    }
}

impl Workload for Sums {
    type Key = Amount;

    fn queue(&self) -> &Queue<Amount> {
        &self.queue
    }

    fn spawn(
        self: &Arc<Self>,
        prepare: impl FnOnce(Builder<Amount>) -> Builder<Amount>,
        held: impl Send + Sync + 'static,
    ) -> ThreadPool<Amount> {
        let (hook, handler) = (Arc::clone(self), (Arc::clone(self), held));
        let pool = ThreadPool::builder(&self.queue).workers(most_workers());
        let pool = if fastrand::bool() { pool.run_timeout(SHORT) } else { pool };
        let pool = prepare(pool.max_retries(MAX_RETRIES).on_finish(move |run| match run.outcome {
            Outcome::Succeeded => hook.succeeded.add(run.key),
            Outcome::GaveUp(_) => hook.given_up.add(run.key),
            _ => {}
        }));
        let pool = if self.has_batches {
            let pool = pool.batches(8).linger(short_delay());
            pool.bisect_if(|failure| failure.find::<Refused>().is_some()).spawn(
                move |rows, context| {
                    let (sums, _held) = &handler;
                    sums.handle_batch(rows, context)
                },
            )
        } else {
            pool.spawn(move |row, context| {
                let (sums, _held) = &handler;
                sums.store([row], || context.sleep(short_delay()))
            })
        };
        pool.expect("the pool starts")
    }

    fn produce(&self, operations: u64, lead: Option<&ThreadPool<Amount>>) {
        for _ in 0..operations {
            self.operations.fetch_add(1, Relaxed);
            let added = match (fastrand::u8(..100), lead) {
                (0, Some(pool)) => {
                    resize(pool);
                    continue;
                }
                (1, Some(_)) => (self.take_failed().into_iter().step_by(2))
                    .try_for_each(|failed| self.add_in_any_way(failed.key)),
                _ => self.add_in_any_way(self.nearby_amount()),
            };
            if matches!(added, Err(AddError::Closed(_))) {
                return;
            }
        }
    }

    fn add_with(&self, key: Key, options: AddOptions) {
        _ = self.add(amount_for(key), |amount| self.queue.add_with(amount, options));
    }

    fn add_row(&self) -> Result<(), AddError<Amount>> {
        let row = self.nearby_amount();
        self.accepted.add(&row);
        self.queue.add(row).map(drop)
    }

    fn take_failed(&self) -> Vec<Failed<Amount>> {
        let failed = self.queue.take_failed();
        failed.iter().for_each(|failed| self.failed.add(&failed.key));
        failed
    }

    fn operations(&self) -> u64 {
        self.operations.load(Relaxed)
    }

    fn has_dead_hosts(&self) -> bool {
        true
    }

    fn audit(&self, unfinished: &[KeyInfo<Amount>], _: &Stats) {
        let (stored, failed, left) =
            (self.stored.columns(), self.failed.columns(), Total::default());
        assert_eq!(stored, self.succeeded.columns(), "stored, and succeeded");
        assert_eq!(failed, self.given_up.columns(), "listed as failed, and given up");

        unfinished.iter().for_each(|info| left.add(&info.key));
        let left = left.columns();
        let found = std::array::from_fn(|column| stored[column] + failed[column] + left[column]);
        assert_eq!(self.accepted.columns(), found, "accepted, and stored or failed or left");
    }
}

/// It is never zero, and so large that two mistakes do not cancel out.
fn amount_for(key: Key) -> Amount {
    Keyed::new(key, fastrand::u64(1..1 << 30))
}
