//! The moments just after a token fires.

use std::thread;

use requeue::{AddError, PoolErrorKind, Queue, StopToken, ThreadPool};

use crate::kit::*;

/// A key whose `Eq` keeps its queue locked from when it fires the first token until the second.
#[derive(Clone, Debug)]
struct Blocker(StopToken, StopToken);

impl std::hash::Hash for Blocker {
    fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
}

impl PartialEq for Blocker {
    fn eq(&self, _: &Self) -> bool {
        self.0.stop();
        self.1.wait();
        true
    }
}

impl Eq for Blocker {}

/// Fires `token`, and keeps it from closing the queues of the pools that `start` makes until
/// `resume` fires: an earlier pool's queue is locked.
fn fire_slowly<T>(token: &StopToken, resume: &StopToken, start: impl FnOnce() -> T) -> T {
    let (earlier, key) = (Queue::new(), Blocker(StopToken::new(), resume.clone()));
    let _pool = ThreadPool::builder(&earlier).stop_on(token).spawn(|_, _| Ok(())).unwrap();
    let started = start();
    earlier.add_after(key.clone(), HOUR).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| earlier.add_after(key.clone(), HOUR));
        key.0.wait();
        token.stop();
    });
    started
}

#[test]
fn a_run_that_sees_the_token_before_the_close_is_kept_and_not_given_up() {
    let (q, token, resume) = (Rig::new(), StopToken::new(), StopToken::new());
    q.put("a");
    let pool = fire_slowly(&token, &resume, || {
        let (seen, resume) = (token.clone(), resume.clone());
        let builder = solo(&q).stop_on(&token).max_retries(0).on_finish(move |_| resume.stop());
        builder.spawn(move |key, ctx| {
            until(|| seen.is_stopped());
            fail(key, ctx)
        })
    });
    let report = pool.unwrap().join().unwrap();
    assert_eq!((report.unfinished.len(), report.stats.given_up), (1, 0));
}

#[test]
fn a_feed_that_sees_the_token_before_the_close_is_cut_off() {
    let (q, token, resume) = (Rig::new(), StopToken::new(), StopToken::new());
    let pool = fire_slowly(&token, &resume, || {
        let (seen, resume) = (token.clone(), resume.clone());
        let feed = move |_: &StopToken| {
            until(|| seen.is_stopped());
            at_thread_exit(move || resume.stop());
            Ok(())
        };
        solo(&q).stop_on(&token).feed(feed).spawn(succeed)
    });
    assert!(!pool.unwrap().join().unwrap().is_complete());
}

#[test]
fn a_handler_that_fires_its_stop_token_is_the_last_to_run() {
    let q = Rig::new();
    q.put("a b c");
    let report = solo(&q).run(|_, ctx| {
        ctx.stop_token().stop();
        Ok(())
    });
    assert_eq!(report.unwrap().unfinished.len(), 2);
}

#[test]
fn firing_stopping_has_closed_the_queue_when_it_returns() {
    let q = Rig::new();
    let pool = solo(&q).spawn(succeed).unwrap();
    pool.stopping().stop();
    assert_eq!(q.add("a"), Err(AddError::Closed("a")));
}

#[test]
fn pools_may_stop_on_each_others_tokens() {
    let (first, second) = (Rig::new(), Rig::new());
    let pools = [&first, &second].map(|q| solo(q).spawn(succeed).unwrap());
    let followers = [(&second, &pools[0]), (&first, &pools[1]), (&first, &pools[0])]
        .map(|(q, leader)| solo(q).stop_on(leader.stopping()).spawn(succeed).unwrap());
    first.close();
    assert!(second.is_closed());
    assert_eq!(followers.map(|pool| left(pool.join())), ["", "", ""]);
}

#[test]
fn a_slow_thread_local_destructor_does_not_stretch_the_grace_period() {
    let (q, token) = (Rig::new(), StopToken::new());
    q.put("quick stuck");
    let builder = ThreadPool::builder(&q).workers(2).stop_on(&token).grace_period(ms(30));
    let pool = builder.spawn(|key, ctx| {
        until(|| ctx.queue().stats().started == 2);
        let halted = ctx.stop_token().clone();
        match *key {
            "quick" => at_thread_exit(move || halted.wait()),
            _ => halted.wait(),
        }
        Ok(())
    });
    until(|| q.stats().succeeded == 1);
    token.stop();
    assert_eq!(left(pool.unwrap().join()), "");
}

#[test]
fn a_pool_that_is_stopped_before_it_starts_builds_no_state() {
    let (q, token) = (Rig::new(), StopToken::new());
    token.stop();
    let ended = solo(&q).stop_on(&token).run_init(|_| Err("built".into()), |(), _, _| Ok(()));
    assert_eq!(left(ended), "");
}

#[test]
fn another_queues_closed_is_an_error_during_the_shutdown_too() {
    let (q, downstream) = (Rig::new(), Queue::new());
    downstream.close();
    let flush = move |stopping: &StopToken| {
        stopping.wait();
        Ok(downstream.add("last words").map(drop)?)
    };
    let pool = solo(&q).routine("flush", flush).spawn(succeed).unwrap();
    assert_error(pool.finish(), PoolErrorKind::Routine, &["flush", "closed"]);
}
