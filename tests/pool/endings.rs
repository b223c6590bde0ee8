//! Each way to end a busy pool: what becomes of ready keys and of running handlers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;
use std::time::{Duration, Instant};

use requeue::{Failure, StopToken, ThreadPool};

use crate::kit::*;

/// The worker finished "a" and ran "b", and was joined.
const DRAINED: &str = "a finished, b finished, exit";
/// The handler of "a" was told to stop, "b" did not run, and the worker was joined.
const STOPPED: &str = "a stopped, exit";
const LEFT_BY_A_DRAIN: &str = "later in 3600s";
const LEFT_BY_A_STOP: &str = "b ready, a ready, later in 3600s";

type Pool = ThreadPool<Key>;

/// A worker is in the middle of "a", while "b" is ready and "later" is delayed.
struct Scene {
    q: Rig,
    journal: Journal,
    token: StopToken,
}

impl Scene {
    fn new() -> Self {
        let q = Rig::new();
        q.put("a b");
        q.add_after("later", HOUR).unwrap();
        Self { q, journal: Journal::default(), token: StopToken::new() }
    }

    /// Works on until the queue closes, and for `time` after that unless it should stop.
    fn handler(&self, time: Duration) -> impl Fn(&Key, &Context) -> Result<(), Failure> + use<> {
        let journal = self.journal.clone();
        move |key, ctx| {
            journal.note_at_exit("exit");
            until(|| ctx.queue().is_closed());
            let slept = ctx.sleep(time);
            assert_eq!(ctx.should_stop(), slept.is_err());
            let how = slept.as_ref().map_or("stopped", |()| "finished");
            journal.note(format!("{key} {how}"));
            Ok(slept?)
        }
    }

    fn pool(&self) -> Builder {
        // Every ending has to fire `stopping`, or this routine is never joined.
        let pool = solo(&self.q).routine("watcher", until_stopping);
        pool.stop_on(&self.token)
    }

    fn spawn(&self, grace: Option<Duration>, time: Duration) -> Pool {
        let pool = grace.into_iter().fold(self.pool(), Builder::grace_period);
        let pool = pool.spawn(self.handler(time)).unwrap();
        self.wait_until_busy();
        pool
    }

    fn wait_until_busy(&self) {
        until(|| self.q.stats().running == 1);
    }

    fn stop(&self) {
        self.token.stop();
        assert!(self.q.is_closed());
    }

    #[track_caller]
    fn check(&self, ended: Option<Ended>, events: &str, held: &str) {
        assert_eq!(self.journal.text(), events);
        assert_eq!(self.q.held(), held);
        assert!(self.q.is_closed());
        if let Some(ended) = ended {
            assert_eq!(ended.as_ref().unwrap().stats, self.q.stats());
            assert_eq!(left(ended), held);
        }
    }
}

/// Checks that the ending lets the running handler finish and the ready key run.
#[track_caller]
fn drains(grace: Option<Duration>, end: impl FnOnce(&Scene, Pool) -> Option<Ended>) {
    let scene = Scene::new();
    let ended = end(&scene, scene.spawn(grace, ms(2)));
    scene.check(ended, DRAINED, LEFT_BY_A_DRAIN);
}

/// Checks that the ending stops the running handler and leaves the ready key.
#[track_caller]
fn stops(grace: Option<Duration>, end: impl FnOnce(&Scene, Pool) -> Option<Ended>) {
    let scene = Scene::new();
    let ended = end(&scene, scene.spawn(grace, Duration::MAX));
    scene.check(ended, STOPPED, LEFT_BY_A_STOP);
}

#[test]
fn shutdown_drains_whatever_the_grace_period() {
    for grace in [None, Some(ZERO)] {
        drains(grace, |_, pool| Some(pool.shutdown()));
    }
}

#[test]
fn dropping_the_pool_drains() {
    drains(None, |_, pool| {
        drop(pool);
        None
    });
}

#[test]
fn closing_the_queue_drains() {
    for wait in [Pool::join, Pool::finish] {
        drains(None, |scene, pool| {
            scene.q.close();
            Some(wait(pool))
        });
    }
}

#[test]
fn stopping_the_pools_own_token_drains() {
    drains(None, |_, pool| {
        pool.stopping().stop();
        Some(pool.join())
    });
}

#[test]
fn shutdown_now_stops_whatever_the_grace_period() {
    for grace in [None, Some(HOUR)] {
        stops(grace, |_, pool| Some(pool.shutdown_now()));
    }
}

#[test]
fn close_now_stops_even_a_drain() {
    for draining in [false, true] {
        stops(None, |scene, pool| {
            if draining {
                scene.q.close();
                pool.stopping().wait();
            }
            scene.q.close_now();
            Some(pool.join())
        });
    }
}

#[test]
fn dropping_the_pool_in_a_panic_stops() {
    stops(None, |_, pool| {
        let owner = AssertUnwindSafe(move || {
            let _pool = pool;
            panic!("the owner fails");
        });
        catch_unwind(owner).unwrap_err();
        None
    });
}

#[test]
fn the_token_stops_at_once_without_a_grace_period() {
    for wait in [Pool::join, Pool::finish, Pool::shutdown] {
        stops(None, |scene, pool| {
            scene.stop();
            Some(wait(pool))
        });
    }
}

#[test]
fn the_token_drains_within_the_grace_period() {
    for grace in [HOUR, Duration::MAX] {
        drains(Some(grace), |scene, pool| {
            scene.stop();
            Some(pool.join())
        });
    }
}

#[test]
fn the_token_stops_when_the_grace_period_is_over() {
    stops(Some(ms(20)), |scene, pool| {
        thread::sleep(ms(20));
        let start = Instant::now();
        scene.stop();
        let ended = pool.join();
        assert!(start.elapsed() >= ms(20));
        Some(ended)
    });
}

#[test]
fn the_token_cuts_a_drain_short() {
    stops(None, |scene, pool| {
        scene.q.close();
        pool.stopping().wait();
        scene.stop();
        Some(pool.join())
    });
}

#[test]
fn shutdown_now_cuts_a_grace_period_short() {
    stops(Some(HOUR), |scene, pool| {
        scene.stop();
        Some(pool.shutdown_now())
    });
}

#[test]
fn the_token_ends_a_blocking_run() {
    let scene = Scene::new();
    let ended = thread::scope(|scope| {
        scope.spawn(|| {
            scene.wait_until_busy();
            scene.stop();
        });
        scene.pool().run(scene.handler(Duration::MAX))
    });
    scene.check(Some(ended), STOPPED, LEFT_BY_A_STOP);
}

#[test]
fn shutdown_timeout_drains_if_there_is_time() {
    for timeout in [HOUR, Duration::MAX] {
        drains(None, |_, pool| Some(pool.shutdown_timeout(timeout)));
    }
}

#[test]
fn shutdown_timeout_stops_after_a_shorter_grace_period() {
    stops(Some(ms(20)), |_, pool| {
        let start = Instant::now();
        let ended = pool.shutdown_timeout(HOUR);
        assert!(start.elapsed() >= ms(20));
        Some(ended)
    });
}

#[test]
fn shutdown_timeout_otherwise_stops_after_nine_tenths_of_its_time() {
    for grace in [None, Some(HOUR)] {
        let ends_in_time = |timeout| {
            let scene = Scene::new();
            let pool = scene.spawn(grace, Duration::MAX);
            let start = Instant::now();
            let report = pool.shutdown_timeout(timeout).unwrap();
            let elapsed = start.elapsed();
            assert!(elapsed >= timeout * 9 / 10);
            scene.journal.wait_for("exit");
            scene.check(None, STOPPED, LEFT_BY_A_STOP);
            elapsed < timeout && !report.timed_out
        };
        // On a busy machine the last tenth may be too short for the worker, so a longer one is tried.
        // After a drain that takes the whole time, no try can succeed.
        assert!([100, 200, 400, 800, 1600, 3200, 6400].map(ms).into_iter().any(ends_in_time));
    }
}

#[test]
fn shutdown_timeout_names_a_key_that_hangs_and_lets_its_thread_go() {
    for timeout in [ZERO, ms(20)] {
        let Scene { q, journal, token } = &Scene::new();
        let (notes, release) = (journal.clone(), token.clone());
        let pool = solo(q).spawn(move |_, ctx| {
            notes.note_at_exit("exit");
            release.wait();
            Ok(ctx.sleep(HOUR)?)
        });
        until(|| q.stats().running == 1);
        let start = Instant::now();
        let report = pool.unwrap().shutdown_timeout(timeout).unwrap();
        assert!(start.elapsed() >= timeout && report.timed_out && !report.is_complete());
        let unfinished = describe(&report.unfinished);
        assert_eq!(unfinished, "a running, b ready, later in 3600s");

        token.stop();
        journal.wait_for("exit");
        assert_eq!(q.held(), LEFT_BY_A_STOP);
    }
}

#[test]
fn a_detached_pool_runs_on_until_its_queue_or_token_ends_it() {
    drains(None, |scene, pool| {
        pool.detach();
        assert!(!scene.q.is_closed());
        scene.q.close();
        scene.journal.wait_for("exit");
        None
    });
    stops(None, |scene, pool| {
        pool.detach();
        scene.stop();
        scene.journal.wait_for("exit");
        None
    });
}
