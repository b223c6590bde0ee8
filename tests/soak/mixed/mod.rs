//! Plain traffic, mixed with groups, pauses, cooldowns, interruptions, tickets and batches.

mod calls;
mod keys;
mod runs;
mod settings;
mod starts;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use requeue::{Groups, KeyInfo, Queue, Stats, ThreadPool};

use self::calls::Tracked;
use self::keys::Keys;
use self::runs::{Connection, Worker, is_lost, is_refused};
use self::settings::LASTING_GROUPS;
pub use self::settings::Settings;
use self::starts::Starts;
use crate::ledger::Key;
use crate::traffic::{Traffic, most_workers};
use crate::workload::{Builder, Workload};

pub struct Mixed {
    settings: Settings,
    plain: Traffic,
    groups: Option<Groups<u64, Key>>,
    whole: Starts,
    lasting: [Starts; LASTING_GROUPS as usize],
    keys: Keys,
    workers: Vec<Mutex<Worker>>,
    open_tickets: Mutex<Vec<Tracked>>,
    /// Each rule that was broken, with the first key that did. They are noted for the audit, since
    /// the pool would catch a panic.
    broken: Mutex<BTreeMap<String, Key>>,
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
            broken: Mutex::default(),
        })
    }

    /// Gives back the memory that the accounts have for keys that are gone.
    pub fn tidy(&self) {
        self.keys.tidy(&self.plain.queue);
    }

    fn check(&self, key: Key, result: Result<(), &str>) {
        if let Err(rule) = result {
            self.broken.lock().entry(rule.to_owned()).or_insert(key);
        }
    }
}

impl Workload for Mixed {
    fn queue(&self) -> &Queue<Key> {
        &self.plain.queue
    }

    fn spawn(
        self: &Arc<Self>,
        prepare: impl FnOnce(Builder) -> Builder,
        held: impl Send + Sync + 'static,
    ) -> ThreadPool<Key> {
        let (hook, handler) = (Arc::clone(self), (Arc::clone(self), held));
        let pool = ThreadPool::builder(self.queue()).workers(most_workers()).max_retries(2);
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

    fn produce(&self, operations: u64, resize: Option<&ThreadPool<Key>>) {
        for _ in 0..operations {
            let key = self.plain.next_key();
            match (fastrand::u8(..100), resize) {
                (0, Some(pool)) => self.plain.resize(pool),
                (1, _) => self.plain.check_stats(),
                _ if self.call(key) => {}
                _ => return,
            }
        }
    }

    fn operations(&self) -> u64 {
        self.plain.operations()
    }

    fn audit(&self, unfinished: &[KeyInfo<Key>], stats: &Stats) {
        self.check_open_tickets();
        assert_eq!(*self.broken.lock(), BTreeMap::new(), "with {:?}", self.settings);
        self.plain.audit(unfinished, stats);
    }
}
