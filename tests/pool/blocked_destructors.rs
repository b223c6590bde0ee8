//! A thread-local destructor that blocks holds up only a call that promises to join its thread.

use requeue::{StopToken, ThreadPool};

use crate::kit::*;

/// Keeps threads inside their thread-local destructors.
#[derive(Clone, Default)]
struct Trap {
    entered: StopToken,
    release: StopToken,
}

impl Trap {
    fn catch_this_thread(&self) {
        let Self { entered, release } = self.clone();
        at_thread_exit(move || {
            entered.stop();
            release.wait();
        });
    }

    /// Adds a routine that returns at once, and is caught.
    fn with_routine(&self, pool: Builder) -> Builder {
        let trap = self.clone();
        pool.routine("once", move |_| {
            trap.catch_this_thread();
            Ok(())
        })
    }
}

#[test]
fn a_routines_does_not_stretch_the_grace_period() {
    let (q, trap, token) = (Rig::new(), Trap::default(), StopToken::new());
    q.put("a b");
    let pool = trap.with_routine(solo(&q)).stop_on(&token).grace_period(ms(5));
    let pool = pool.spawn(|_, ctx| Ok(ctx.sleep(HOUR)?)).unwrap();
    trap.entered.wait();
    until(|| q.stats().running == 1);
    token.stop();
    until(|| q.stats().retried == 1);
    trap.release.stop();
    assert_eq!(left(pool.join()), "b ready, a ready");
}

#[test]
fn a_routines_holds_up_neither_the_checks_nor_the_finish() {
    let (q, trap) = (Rig::new(), Trap::default());
    q.put("a");
    let entered = trap.entered.clone();
    let pool = trap.with_routine(solo(&q)).wait_for("trap", move || entered.is_stopped());
    let pool = pool.feed(nothing_more).spawn(succeed).unwrap();
    pool.stopping().wait();
    assert_eq!(q.stats().succeeded, 1);
    trap.release.stop();
    assert_eq!(left(pool.join()), "");
}

#[test]
fn a_surplus_workers_does_not_hold_up_resizing() {
    let (q, trap, journal) = (Rig::new(), Trap::default(), Journal::default());
    let (catcher, notes) = (trap.clone(), journal.clone());
    let init = move |worker| {
        catcher.catch_this_thread();
        notes.note(worker);
        Ok(())
    };
    let pool = ThreadPool::builder(&q).workers(2).spawn_init(init, |(), _, _| Ok(())).unwrap();
    until(|| journal.sorted() == "0, 1");
    pool.set_workers(1).unwrap();
    trap.entered.wait();
    pool.set_workers(3).unwrap();
    until(|| journal.sorted() == "0, 1, 1, 2");
    trap.release.stop();
    assert_eq!(left(pool.finish()), "");
}

#[test]
fn set_workers_does_not_wait_for_the_last_joins() {
    let (q, trap) = (Rig::new(), Trap::default());
    let pool = trap.with_routine(solo(&q)).spawn(succeed).unwrap();
    trap.entered.wait();
    q.close();
    for workers in 2..50 {
        pool.set_workers(workers).unwrap();
    }
    trap.release.stop();
    assert_eq!(left(pool.join()), "");
}

#[test]
fn shutdown_timeout_waits_for_none_of_them() {
    for place in ["check", "routine", "handler"] {
        let (q, trap) = (Rig::new(), Trap::default());
        let catch_in = |here| {
            let trap = trap.clone();
            move || (here == place).then(|| trap.catch_this_thread())
        };
        let [check, routine, handler] = ["check", "routine", "handler"].map(catch_in);
        let pool = solo(&q).wait_for("cache", move || {
            check();
            true
        });
        let pool = pool.routine("once", move |_| {
            routine();
            Ok(())
        });
        let pool = pool.spawn(move |_, _| {
            handler();
            Ok(())
        });
        q.add_tracked("a", plain()).unwrap().wait().unwrap();
        q.close();
        trap.entered.wait();
        let report = pool.unwrap().shutdown_timeout(ms(10)).unwrap();
        assert!(report.timed_out && report.unfinished.is_empty(), "{place}: {report:?}");
        trap.release.stop();
    }
}
