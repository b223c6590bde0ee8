//! `reinit_if`: a worker replaces a connection that has died, and waits out an outage.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use requeue::{BoxError, Failure, PoolErrorKind, PoolStatus, ThreadPool};

use crate::kit::*;

#[derive(Debug, thiserror::Error)]
#[error("the connection was lost")]
struct Lost;

/// A server whose connections die when it goes down.
#[derive(Default)]
struct Database {
    is_down: AtomicBool,
    /// Whether `connect` succeeds even while it is down.
    is_lazy: bool,
    crashes: AtomicU32,
    connects: AtomicU32,
}

impl Database {
    fn connect(&self) -> Result<u32, BoxError> {
        let (crashes, is_refused) =
            (self.crashes.load(SeqCst), self.is_down.load(SeqCst) && !self.is_lazy);
        self.connects.fetch_add(1, SeqCst);
        if is_refused { Err("connection refused".into()) } else { Ok(crashes) }
    }

    fn write(&self, connection: u32) -> Result<(), Lost> {
        let is_alive = connection == self.crashes.load(SeqCst) && !self.is_down.load(SeqCst);
        if is_alive { Ok(()) } else { Err(Lost) }
    }

    fn crash(&self) {
        self.is_down.store(true, SeqCst);
        self.crashes.fetch_add(1, SeqCst);
    }

    /// A pool that gives a key up at its first failure that counts. It returns once all have connected.
    fn pool(self: &Arc<Self>, q: &Rig, workers: u32) -> ThreadPool<Key> {
        let (connect, write) = (Arc::clone(self), Arc::clone(self));
        let goal = self.connects.load(SeqCst) + workers;
        let pool = ThreadPool::builder(q).workers(workers as usize).max_retries(0);
        let pool = pool.reinit_if(|failure| failure.error().is::<Lost>()).spawn_init(
            move |_| connect.connect(),
            move |connection, _, _| Ok(write.write(*connection)?),
        );
        until(|| self.connects.load(SeqCst) >= goal);
        pool.unwrap()
    }
}

/// Each lazy connection costs some key one of its free retries. These have enough between them.
const MANY: Key = "a b c d e f g h i j k l m n o p q r s t u v w x y z";

/// A pool whose workers all wait for a database that is down, with `keys` still to write.
fn in_outage(workers: u32, is_lazy: bool, keys: Key) -> (Rig, Arc<Database>, ThreadPool<Key>) {
    let (q, database) = (eager(), Arc::new(Database { is_lazy, ..Database::default() }));
    let pool = database.pool(&q, workers);
    assert_eq!(pool.status(), PoolStatus::Running);
    database.crash();
    // All at once, or the first could use up its free retries alone.
    q.pause();
    q.put(keys);
    q.resume();
    until(|| pool.status() == PoolStatus::Starting);
    (q, database, pool)
}

#[test]
fn every_key_is_written_after_an_outage_and_none_is_given_up_meanwhile() {
    for (workers, is_lazy, keys) in [(1, false, "a b c"), (4, true, MANY), (32, false, "a")] {
        let (q, database, pool) = in_outage(workers, is_lazy, keys);
        let connects = database.connects.load(SeqCst);
        until(|| database.connects.load(SeqCst) >= connects + 2 * workers);
        assert!(q.snapshot().iter().all(|info| info.retries == 0));
        database.is_down.store(false, SeqCst);
        q.wait_idle().unwrap();
        assert_eq!(pool.status(), PoolStatus::Running);
        let stats = pool.finish().unwrap().stats;
        assert_eq!((stats.succeeded, stats.given_up), (stats.added, 0));
    }
}

#[test]
fn the_key_waits_for_its_backoff_and_keeps_its_count() {
    let (q, database) = (Rig::new(), Arc::new(Database::default()));
    let _pool = database.pool(&q, 1);
    database.crashes.fetch_add(1, SeqCst);
    q.put_with("a", plain().retries(2));
    q.wait_settled().unwrap();
    assert_eq!(q.held(), "a in 20ms retries=2");
    q.pause();
    q.pass(ms(20));
    assert_eq!(q.held(), "a ready retries=2");
}

#[test]
fn a_free_retry_that_an_add_overtook_does_not_make_the_next_one_free() {
    let (q, runs, retries) = (eager(), AtomicU32::new(0), Journal::default());
    q.put("a");
    let pool = solo(&q).until_idle().reinit_if(|failure| failure.error().is::<Lost>());
    let ended = pool.run(|&key, ctx| {
        retries.note(ctx.retries());
        match runs.fetch_add(1, SeqCst) {
            0 => {
                q.add(key)?;
                Err(Lost.into())
            }
            1 => Err("refused".into()),
            _ => Ok(()),
        }
    });
    assert_eq!((left(ended), retries.text()), ("".into(), "0, 0, 1".into()));
}

#[test]
fn a_shutdown_during_an_outage_that_lasts_reports_the_keys() {
    for is_lazy in [false, true] {
        let (q, _database, pool) = in_outage(3, is_lazy, MANY);
        let ticket = q.track(&"j").unwrap();
        let report = pool.shutdown().unwrap();
        assert_eq!((report.unfinished.len(), report.stats.given_up), (26, 0));
        assert!(matches!(ticket.wait(), Err(requeue::TicketError::Closed)));
    }
}

#[test]
fn a_drain_goes_on_if_the_database_comes_back_in_time() {
    let (_q, database, pool) = in_outage(2, false, "a b c");
    database.is_down.store(false, SeqCst);
    assert_eq!(left(pool.shutdown_timeout(HOUR)), "");
}

#[test]
fn the_queue_halts_only_when_no_pool_has_a_worker_left() {
    let (q, _database, dead) = in_outage(1, false, "a b");
    let release = requeue::StopToken::new();
    let released = release.clone();
    let alive = solo(&q).spawn(move |&key, ctx| {
        // The drain's time begins after "a" and "b", and runs out while "c" runs and "d" is ready.
        until(|| ctx.queue().is_closed());
        match key {
            "a" => _ = ctx.queue().add_all(["c", "d"])?,
            "c" => released.wait(),
            _ => {}
        }
        Ok(ctx.check()?)
    });
    until(|| q.stats().running == 1);
    assert!(!dead.shutdown().unwrap().is_complete());
    release.stop();
    assert_eq!(left(alive.unwrap().join()), "");
    assert_eq!(q.stats().succeeded, 4);
}

#[test]
fn a_wrong_password_at_the_start_fails_at_once() {
    let (q, database) = (Rig::new(), Arc::new(Database::default()));
    database.crash();
    q.put("a");
    let pool = solo(&q).workers(4).reinit_if(|_| true);
    let pool = pool.spawn_init(move |_| database.connect(), |_, _, _| Ok(()));
    assert_error(pool, PoolErrorKind::Init, &["connection refused"]);
    assert_eq!(q.held(), "a ready");
}

#[test]
fn one_worker_that_cannot_connect_at_the_start_does_not_stop_the_pool() {
    let (q, tries) = (Rig::new(), AtomicU32::new(0));
    let init = |worker| {
        if worker == 0 {
            return Ok(());
        }
        if tries.fetch_add(1, SeqCst) == 1 {
            q.add("a")?;
        }
        Err("too many connections".into())
    };
    let report = solo(&q).workers(2).reinit_if(|_| true).run_init(init, |(), _, _| {
        q.close();
        Ok(())
    });
    assert_eq!(report.unwrap().stats.succeeded, 1);
}

#[test]
fn a_permanent_error_of_init_stops_the_pool_at_once() {
    let (q, tries) = (eager(), AtomicU32::new(0));
    q.put("a");
    let init = |_| match tries.fetch_add(1, SeqCst) {
        0 => Ok(()),
        _ => Err(anyhow::Error::new(Failure::permanent("revoked").into_error())
            .context("login")
            .into()),
    };
    let ended = solo(&q).reinit_if(|_| true).run_init(init, |(), _, _| Err(Lost.into()));
    assert_error(ended, PoolErrorKind::Init, &["revoked"]);
    assert_eq!(tries.into_inner(), 2);
}

#[test]
fn a_key_that_fails_permanently_is_given_up_and_its_connection_replaced() {
    let (q, inits) = (Rig::new(), AtomicU32::new(0));
    q.put("good poison later");
    let pool =
        solo(&q).until_idle().allow_failures().reinit_if(|failure| failure.error().is::<Lost>());
    let report = pool.run_init(
        |_| Ok(inits.fetch_add(1, SeqCst)),
        |_, &key, _| if key == "poison" { Err(Failure::permanent(Lost)) } else { Ok(()) },
    );
    assert_eq!((report.unwrap().stats.given_up, inits.into_inner()), (1, 2));
}

#[test]
fn the_test_is_not_asked_about_stopped_a_panic_or_a_marked_key() {
    let (q, asked) = (Rig::new(), Journal::default());
    q.put("stopped panics marked returned");
    let test = |failure: &Failure| {
        asked.note(failure);
        false
    };
    let pool = solo(&q).until_idle().max_retries(0).run_timeout(ZERO).reinit_if(test);
    let report = pool.allow_failures().batches(1).run(|keys, ctx| match keys[0] {
        "stopped" => Ok(ctx.check()?),
        "panics" => panic!("boom"),
        "marked" => {
            ctx.fail(0, "marked");
            Ok(())
        }
        _ => Err("returned".into()),
    });
    assert_eq!((report.unwrap().stats.given_up, asked.text().as_str()), (4, "returned"));
}
