//! A database that restarts under three pools. Only the plain service replaces its dead connections.
//!
//! That takes a second of real time, so it does not fit among the random failures.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use requeue::{Backoff, Queue, StopToken, ThreadPool};

use crate::ledger::{Key, Ledger};
use crate::watchdog::{Watchdog, until};
use crate::workload::Builder;

const WORKERS: usize = 4;
const KEYS: u64 = 50;

#[derive(Default)]
struct Database {
    connections: AtomicUsize,
    /// Whether the first connection of each worker is dead.
    has_restarted: AtomicBool,
    ledger: Ledger,
}

struct Client {
    database: Arc<Database>,
    pool: ThreadPool<Key>,
}

pub fn only_a_service_replaces_its_states() {
    let _watchdog = Watchdog::start();
    let input_ends = StopToken::new();
    let has_input_ended = input_ends.clone();
    let service = Client::start(|pool| pool);
    let keeper = Client::start(Builder::keep_state);
    let job = Client::start(|pool| {
        pool.feed(move |_| {
            has_input_ended.wait();
            Ok(())
        })
    });

    // The others begin first, so they have failed for longer when the service has healed.
    keeper.restart();
    job.restart();
    let began = Instant::now();
    service.restart();
    until(|| service.database.connections.load(SeqCst) > WORKERS);
    assert!(began.elapsed() >= Duration::from_secs(1), "replaced after {:?}", began.elapsed());
    service.finish();

    input_ends.stop();
    for client in [keeper, job] {
        assert_eq!(client.database.connections.load(SeqCst), WORKERS);
        assert_eq!(client.pool.queue().stats().succeeded, 0);
        client.database.has_restarted.store(false, SeqCst);
        client.finish();
    }
}

impl Client {
    fn start(prepare: impl FnOnce(Builder<Key>) -> Builder<Key>) -> Self {
        let queue = Queue::builder().backoff(Backoff::constant(Duration::from_millis(20))).build();
        let queue = queue.expect("the settings are valid");
        let database = Arc::new(Database::default());
        let [hook, init, handler] = [(); 3].map(|()| Arc::clone(&database));
        let pool = ThreadPool::builder(&queue).workers(WORKERS).retry_forever();
        let pool = prepare(pool.on_finish(move |run| hook.ledger.ended(*run.key, &run.outcome)));
        let pool = pool.spawn_init(
            move |_| Ok(init.connections.fetch_add(1, SeqCst)),
            move |connection: &mut usize, &key, _| {
                handler.ledger.started(key, 1);
                let is_dead = *connection < WORKERS && handler.has_restarted.load(SeqCst);
                if is_dead { Err("the connection is closed".into()) } else { Ok(()) }
            },
        );
        until(|| database.connections.load(SeqCst) == WORKERS);
        Self { database, pool: pool.expect("the pool starts") }
    }

    fn restart(&self) {
        self.database.has_restarted.store(true, SeqCst);
        for key in 0..KEYS {
            self.database.ledger.add(key, || self.pool.queue().add(key)).expect("it is open");
        }
    }

    fn finish(self) {
        // `finish` would make a job of a service that is still healing.
        until(|| self.pool.queue().stats().succeeded == KEYS);
        let report = self.pool.finish().expect("no key is given up");
        assert!(report.is_complete(), "{report:?}");
        self.database.ledger.audit(&report.unfinished, &report.stats);
    }
}
