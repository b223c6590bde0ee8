//! `repeat_every`: a key that runs on a period, however its runs end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use requeue::{Backoff, Failure, RunContext};

use crate::kit::*;

const PERIOD: Duration = secs(600);

/// What is held after one run of "a", at priority 2, that asks to be repeated and then does `rest`.
fn after_one_run(q: &Rig, rest: fn(&Context) -> Result<(), Failure>) -> String {
    q.put_with("a", priority(2));
    let _pool = solo(q).max_retries(1).spawn(move |_, ctx| {
        ctx.queue().pause();
        ctx.repeat_every(PERIOD);
        rest(ctx)
    });
    until(|| q.is_paused());
    q.wait_settled().unwrap();
    q.held()
}

#[test]
fn a_key_whose_service_is_down_for_a_day_runs_again_within_one_period_of_its_return() {
    let (q, is_up) = (Rig::new(), Arc::new(AtomicBool::new(false)));
    let service = Arc::clone(&is_up);
    let _pool = solo(&q).spawn(move |_, ctx| {
        ctx.repeat_every(PERIOD);
        if service.load(SeqCst) { Ok(()) } else { Err("down".into()) }
    });
    q.put("device");
    // From one deadline to the next.
    let pass = |mut time: Duration| {
        q.wait_settled().unwrap();
        while !time.is_zero() {
            let step = q.info(&"device").unwrap().due_in.min(time);
            q.pass(step);
            q.wait_settled().unwrap();
            time -= step;
        }
    };
    pass(24 * HOUR);
    assert!(q.stats().given_up > 100 && q.stats().succeeded == 0);
    is_up.store(true, SeqCst);
    // First a retry succeeds, and then the run in the next slot.
    pass(PERIOD - NANO);
    assert_eq!(q.stats().succeeded, 1);
    pass(NANO);
    assert_eq!(q.stats().succeeded, 2);
}

#[test]
fn the_timer_stands_however_the_run_ends_and_a_sooner_time_wins() {
    let slow = || Rig::with(|q| q.backoff(Backoff::constant(HOUR)));
    assert_eq!(after_one_run(&slow(), |_| Ok(())), "a in 600s priority=2");
    assert_eq!(after_one_run(&slow(), |_| Err("boom".into())), "a in 600s priority=2");
    assert_eq!(after_one_run(&slow(), |_| panic!("boom")), "a in 600s priority=2");
    assert_eq!(after_one_run(&Rig::new(), |_| Err("boom".into())), "a in 5ms priority=2");
    assert_eq!(
        after_one_run(&slow(), |ctx| {
            ctx.requeue_after(ms(1));
            Ok(())
        }),
        "a in 1ms priority=2"
    );
    assert_eq!(
        after_one_run(&slow(), |ctx| {
            ctx.requeue_after(HOUR);
            Ok(())
        }),
        "a in 600s priority=2"
    );
}

#[test]
fn the_last_call_holds() {
    assert_eq!(
        after_one_run(&Rig::new(), |ctx| {
            ctx.repeat_every(HOUR);
            Ok(())
        }),
        "a in 3600s priority=2"
    );
    let ctx = RunContext::for_test(&Rig::new(), 0);
    assert_eq!(ctx.repeat_requested(), None);
    [ms(1), Duration::MAX].into_iter().for_each(|period| ctx.repeat_every(period));
    assert_eq!(ctx.repeat_requested(), Some(Duration::MAX));
}

#[test]
fn a_permanent_failure_or_a_removal_drops_the_request() {
    assert_eq!(after_one_run(&Rig::new(), |_| Err(Failure::permanent("gone"))), "");
    assert_eq!(
        after_one_run(&Rig::new(), |ctx| {
            assert!(ctx.queue().remove(&"a"));
            Ok(())
        }),
        ""
    );
}

#[test]
fn a_postponement_or_a_strict_retry_puts_it_off() {
    assert_eq!(
        after_one_run(&Rig::new(), |_| Err(Failure::postpone("429", HOUR))),
        "a in 3600s priority=2"
    );
    let strict = Rig::with(|q| q.strict_backoff().backoff(Backoff::constant(HOUR)));
    assert_eq!(after_one_run(&strict, |_| Err("boom".into())), "a in 3600s priority=2");
}

#[test]
fn the_period_counts_from_the_call_and_a_long_run_is_followed_by_one_run() {
    let q = Rig::new();
    let clock = q.clock.clone();
    let _pool = solo(&q).spawn(move |_, ctx| {
        ctx.repeat_every(PERIOD);
        clock.advance(if ctx.queue().stats().started == 1 { 10 * PERIOD } else { secs(100) });
        Ok(())
    });
    q.put("a");
    q.wait_settled().unwrap();
    assert_eq!((q.stats().started, q.held().as_str()), (2, "a in 500s"));
}

#[test]
fn a_timer_that_overtakes_a_retry_uses_none_up() {
    let q = Rig::with(|q| q.backoff(Backoff::constant(HOUR)));
    let _pool = solo(&q).max_retries(1).spawn(|_, ctx| {
        ctx.repeat_every(PERIOD);
        Err("down".into())
    });
    q.put("a");
    for _ in 0..5 {
        q.wait_settled().unwrap();
        q.pass(PERIOD);
    }
    q.wait_settled().unwrap();
    assert_eq!(q.totals(), "added=1 started=6 retried=6");
}
