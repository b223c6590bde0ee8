//! `spawn_init` and `run_init`.

use std::rc::Rc;
use std::sync::Barrier;
use std::thread;

use requeue::{PoolErrorKind, ThreadPool};

use crate::kit::*;

#[test]
fn each_worker_builds_its_state_on_its_own_thread_so_it_need_not_be_send() {
    let (q, together) = (Rig::new(), Barrier::new(2));
    q.put("a b");
    let pool = ThreadPool::builder(&q).workers(2).stop_on_panic();
    let ended = pool.feed(nothing_more).run_init(
        |worker| Ok(Rc::new((worker, thread::current().id()))),
        |state, _, ctx| {
            together.wait();
            assert_eq!(**state, (ctx.worker(), thread::current().id()));
            Ok(())
        },
    );
    assert!(ended.unwrap().is_complete());
}

#[test]
fn the_state_outlives_an_error_and_is_built_again_after_a_panic() {
    struct Session<'a>(Vec<Key>, &'a Journal);
    impl Drop for Session<'_> {
        fn drop(&mut self) {
            self.1.note(self.0.join(" "));
        }
    }

    let (q, journal) = (Rig::new(), Journal::default());
    q.put("a fails panics b c");
    let ended = solo(&q).max_retries(0).feed(nothing_more).allow_failures().run_init(
        |_| Ok(Session(Vec::new(), &journal)),
        |session, key, ctx| {
            session.0.push(key);
            assert_ne!(*key, "panics");
            if *key == "fails" { fail(key, ctx) } else { Ok(()) }
        },
    );
    assert_eq!(left(ended), "");
    assert_eq!(journal.text(), "a fails panics, b c");
}

#[test]
fn an_init_that_fails_or_panics_stops_the_pool_and_takes_no_key() {
    for panics in [false, true] {
        let q = Rig::new();
        q.put("a");
        let init = move |_| {
            assert!(!panics, "no database");
            Err("no database".into())
        };
        let pool = solo(&q).spawn_init(init, |(), _, _| Ok(()));
        assert_error(pool, PoolErrorKind::Init, &["no database"]);
        assert_eq!(q.held(), "a ready");
        assert!(q.is_closed());
    }
}

#[test]
fn in_a_job_so_does_an_init_that_fails_after_a_panic() {
    let q = Rig::new();
    q.put("a b");
    let init = |_| match q.stats().started {
        0 => Ok(()),
        _ => Err("no database".into()),
    };
    let ended = solo(&q).until_idle().run_init(init, |(), _, _| panic!("boom"));
    assert_error(ended, PoolErrorKind::Init, &["no database"]);
    assert_eq!(q.held(), "b ready, a in 5ms");
}

#[test]
fn after_a_panic_the_same_thread_builds_it_again_but_only_if_keys_can_still_run() {
    let (q, journal) = (Rig::new(), Journal::default());
    q.put("a b");
    q.close();
    let init = |_| {
        journal.note(format!("{:?}", std::thread::current().id()));
        Ok(())
    };
    let ended = solo(&q).run_init(init, |(), _, _| panic!("boom"));
    assert_eq!(left(ended), "a in 5ms, b in 5ms");
    let threads = journal.text();
    let (first, rest) = threads.split_once(", ").unwrap();
    assert_eq!(first, rest);
}
