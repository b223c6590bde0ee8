//! Plain traffic, mixed with groups, pauses, cooldowns, interruptions, tickets and batches.

mod calls;
mod failures;
mod keys;
mod runs;
mod settings;
mod starts;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use parking_lot::Mutex;
use requeue::{AddError, AddOptions, Failed, Groups, KeyInfo, Queue, Stats, ThreadPool};

use self::calls::Tracked;
use self::failures::{is_lost, is_refused};
use self::keys::Keys;
use self::runs::{Connection, Worker};
pub use self::settings::Settings;
use self::settings::{LASTING_GROUPS, group_of};
use self::starts::Starts;
use crate::ledger::Key;
use crate::traffic::{Traffic, most_workers, resize};
use crate::workload::{Builder, MAX_RETRIES, Workload};

pub struct Mixed {
    settings: Settings,
    plain: Traffic,
    groups: Option<Groups<u64, Key>>,
    whole: Starts,
    lasting: [Starts; LASTING_GROUPS as usize],
    keys: Keys,
    workers: Vec<Mutex<Worker>>,
    open_tickets: Mutex<Vec<Tracked>>,
    /// For how many more runs the host of each lasting group is down.
    outages: [AtomicU32; LASTING_GROUPS as usize],
}

impl Mixed {
    pub fn new(settings: Settings) -> Arc<Self> {
        let (queue, groups) = settings.build();
        Arc::new(Self {
            settings,
            plain: Traffic::on(queue),
            groups,
            whole: Starts::new(None, settings.run_rate),
            lasting: std::array::from_fn(|_| {
                Starts::new(settings.max_running, settings.group_rate)
            }),
            keys: Keys::default(),
            workers: (0..most_workers()).map(|_| Mutex::default()).collect(),
            open_tickets: Mutex::default(),
            outages: Default::default(),
        })
    }

    /// Gives back the memory that the accounts have for keys that are gone.
    pub fn tidy(&self) {
        self.keys.tidy(&self.plain.queue);
    }

    fn check(&self, key: Key, result: Result<(), &str>) {
        if let Err(rule) = result {
            self.note_if(true, key, rule);
        }
    }

    fn note_if(&self, is_broken: bool, key: Key, rule: &str) {
        self.plain.ledger.broken.note_if(is_broken, key, rule);
    }
}

impl Workload for Mixed {
    type Key = Key;

    fn queue(&self) -> &Queue<Key> {
        &self.plain.queue
    }

    fn spawn(
        self: &Arc<Self>,
        prepare: impl FnOnce(Builder<Key>) -> Builder<Key>,
        held: impl Send + Sync + 'static,
    ) -> ThreadPool<Key> {
        let (hook, handler) = (Arc::clone(self), (Arc::clone(self), held));
        let pool =
            ThreadPool::builder(self.queue()).workers(most_workers()).max_retries(MAX_RETRIES);
        let pool = self.settings.run_timeout.into_iter().fold(pool, Builder::run_timeout);
        let pool = prepare(pool.on_finish(move |run| hook.ended(run)));
        let pool = if self.settings.dead_connections { pool.reinit_if(is_lost) } else { pool };
        let connect = |_| Ok(Connection::default());
        let pool = match self.settings.batches {
            None => pool.spawn_init(connect, move |connection, &key, context| {
                let (mixed, _held) = &handler;
                mixed.handle(connection, key, context)
            }),
            Some(most) => {
                let pool = pool.batches(most).linger(self.settings.linger);
                let pool = if self.settings.per_group { pool.per_group() } else { pool };
                let pool = if self.settings.bisect { pool.bisect_if(is_refused) } else { pool };
                pool.spawn_init(connect, move |connection, keys, context| {
                    let (mixed, _held) = &handler;
                    mixed.handle_batch(connection, keys, context)
                })
            }
        };
        pool.expect("the pool starts")
    }

    fn produce(&self, operations: u64, lead: Option<&ThreadPool<Key>>) {
        for _ in 0..operations {
            let key = self.plain.next_key();
            match (fastrand::u8(..100), lead) {
                (0, Some(pool)) => resize(pool),
                (1, _) => self.plain.check_stats(self.settings.batches.is_some()),
                (2, Some(_)) => self.plain.retry_failed(),
                _ if self.call(key) => {}
                _ => return,
            }
        }
    }

    fn add_with(&self, key: Key, options: AddOptions) {
        self.plain.add_with(key, options);
    }

    fn add_row(&self) -> Result<(), AddError<Key>> {
        self.plain.add_row()
    }

    fn take_failed(&self) -> Vec<Failed<Key>> {
        self.plain.take_failed()
    }

    fn become_job(&self) {
        self.plain.become_job();
    }

    fn has_dead_hosts(&self) -> bool {
        self.settings.dead_hosts
    }

    fn may_be_paused(&self, key: Key) -> bool {
        self.queue().is_paused() || (self.groups.is_some() && group_of(key) < LASTING_GROUPS)
    }

    fn operations(&self) -> u64 {
        self.plain.operations()
    }

    fn audit(&self, unfinished: &[KeyInfo<Key>], stats: &Stats) {
        self.check_open_tickets();
        self.plain.audit(unfinished, stats);
    }
}

impl Drop for Mixed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("with {:?}", self.settings);
        }
    }
}
