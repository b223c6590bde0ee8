//! A pool that cannot start.

use requeue::PoolErrorKind::{self, InvalidSetting, Spawn};

use crate::kit::*;
use crate::stack::REFUSED_STACK;

/// Checks that both `spawn` and `run` fail, having run no user code and left the queue alone.
#[track_caller]
fn refused(settings: fn(Builder) -> Builder, kind: PoolErrorKind, word: &str) {
    let (q, journal) = (Rig::new(), Journal::default());
    q.put("a");
    let pool = || {
        let (routine, check) = (journal.clone(), journal.clone());
        settings(solo(&q))
            .routine("watcher", move |_| {
                routine.note("routine");
                Ok(())
            })
            .wait_for("cache", move || {
                check.note("check");
                true
            })
    };
    assert_error(pool().spawn(succeed), kind, &[word]);
    assert_error(pool().run(succeed), kind, &[word]);
    assert_eq!(journal.text(), "");
    assert_eq!(q.held(), "a ready");

    q.put("b");
    assert_eq!(left(solo(&q).feed(nothing_more).run(succeed)), "");
}

#[test]
fn a_senseless_setting_is_an_error_that_names_it() {
    refused(|pool| pool.workers(0), InvalidSetting, "workers");
    refused(|pool| pool.workers(10_001), InvalidSetting, "workers");
    refused(|pool| pool.workers(usize::MAX), InvalidSetting, "workers");
    refused(|pool| pool.stack_size(0), InvalidSetting, "stack_size");
    refused(|p| p.routine("\0", nothing_more), InvalidSetting, "routine");
    refused(|p| p.wait_for("a\0", || true), InvalidSetting, "wait_for");
}

#[test]
fn a_stack_that_the_system_refuses_is_an_error() {
    refused(|pool| pool.stack_size(REFUSED_STACK), Spawn, "thread");
}
