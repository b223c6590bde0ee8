//! `ThreadPool::status`.

use requeue::PoolStatus::{Failed, Running, Starting, Stopped, Stopping};
use requeue::{PoolErrorKind, StopToken};

use crate::kit::*;

#[test]
fn it_follows_a_pool_from_its_checks_to_its_last_thread() {
    let (q, synced, release) = (Rig::new(), StopToken::new(), StopToken::new());
    let (cache, hang) = (synced.clone(), release.clone());
    let pool = solo(&q).wait_for("quick", || true).wait_for("cache", move || cache.is_stopped());
    let pool = pool.spawn(move |_, _| {
        hang.wait();
        Ok(())
    });
    let pool = pool.unwrap();
    q.put("a");
    let mut seen = vec![pool.status()];
    synced.stop();
    until(|| q.stats().running == 1);
    seen.push(pool.status());
    q.close();
    seen.push(pool.status());
    release.stop();
    assert_eq!(seen, [Starting, Running, Stopping]);
    until(|| pool.status() == Stopped);
    assert_eq!(left(pool.join()), "");
}

#[test]
fn a_pool_without_checks_runs_from_the_start_and_also_while_paused_or_finishing() {
    let q = Rig::new();
    q.pause();
    q.put("a");
    let pool = solo(&q).feed(nothing_more).spawn(succeed).unwrap();
    assert_eq!(pool.status(), Running);
    q.resume();
    until(|| pool.status() == Stopped);
}

#[test]
fn an_error_shows_from_before_the_close_and_is_still_returned() {
    let (q, release) = (Rig::new(), StopToken::new());
    let hang = release.clone();
    let pool = solo(&q).routine("watcher", |_| Err("lost".into())).routine("slow", move |_| {
        hang.wait();
        Ok(())
    });
    let pool = pool.spawn(succeed).unwrap();
    pool.stopping().wait();
    let status = pool.status();
    release.stop();
    assert_eq!(status, Failed(PoolErrorKind::Routine));
    assert_error(pool.join(), PoolErrorKind::Routine, &["lost"]);
}

#[test]
fn a_pool_that_is_closed_before_its_checks_pass_has_failed() {
    let q = Rig::new();
    let pool = solo(&q).wait_for("cache", || false).spawn(succeed).unwrap();
    q.close();
    until(|| pool.status() != Stopping);
    assert_eq!(pool.status(), Failed(PoolErrorKind::NotReady));
}
