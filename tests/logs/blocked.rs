//! A logger that blocks, as on a full pipe, holds up no deadline and no other thread.

use requeue::{StopToken, ThreadPool};

use crate::logger::{block, capture, until_logged};
use crate::rig::*;
use crate::watchdog::until;
use crate::{Warn, only, uploads};

#[test]
fn shutdown_timeout_returns_during_a_retry_storm() {
    let mut lines = capture(|| {
        let q = uploads();
        let pool = ThreadPool::builder(&q).workers(2).retry_forever();
        let pool = pool.spawn(|_, _| Err("boom".into())).unwrap();
        let blocked = block();
        q.put("a b c");
        until(|| q.stats().running == 2);
        let report = pool.shutdown_timeout(ms(20)).unwrap();
        assert!(report.timed_out);
        assert_eq!(describe(&report.unfinished), "a running, b running, c ready");
        drop(blocked);
        until_logged("detached");
        until_logged("stopped, with");
    });
    lines.retain(|line| !line.message.contains("boom"));
    only(&lines, Warn, &["uploads", "still running after 20ms"]);
}

#[test]
fn shutdown_timeout_returns_though_the_pools_last_line_is_stuck() {
    capture(|| {
        let q = uploads();
        let pool = ThreadPool::builder(&q).workers(1).spawn(|_, _| Ok(())).unwrap();
        let _blocked = block();
        assert!(pool.shutdown_timeout(ms(20)).unwrap().timed_out);
        until_logged("detached");
        until_logged("stopped, with");
    });
}

#[test]
fn a_grace_period_or_a_routines_error_still_stops_the_handlers() {
    for fired in [0, 1] {
        capture(|| {
            let (q, tokens) = (uploads(), [StopToken::new(), StopToken::new()]);
            let lost = tokens[1].clone();
            let pool = ThreadPool::builder(&q).workers(1).stop_on(&tokens[0]).grace_period(ms(5));
            let pool = pool.routine("watcher", move |stopping| {
                until(|| lost.is_stopped() || stopping.is_stopped());
                if lost.is_stopped() { Err("lost".into()) } else { Ok(()) }
            });
            let pool = pool.spawn(|_, ctx| Ok(ctx.sleep(HOUR)?)).unwrap();
            q.put("a");
            until(|| q.stats().running == 1);
            let _blocked = block();
            tokens[fired].stop();
            until_logged("the pool is stopping");
            pool
        });
    }
}
