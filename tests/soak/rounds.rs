//! Short-lived pools, each ended at a random moment while its producers are still at work.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, TryRecvError};

use requeue::{PoolBuilder, PoolError, PoolErrorKind, Report, StopToken, ThreadPool};

use crate::ledger::Key;
use crate::traffic::short_delay;
use crate::watchdog::Watchdog;
use crate::workload::Workload;

/// The most calls that one producer makes in a round.
const LENGTH: u64 = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Finish,
    FinishTimeout,
    FeedReturns,
    Shutdown,
    ShutdownNow,
    ShutdownTimeout,
    Close,
    CloseNow,
    Stopping,
    Token,
    TokenWithGrace,
    Detached,
    Drop,
    DropInPanic,
    RoutineFails,
    HandlerPanics,
}

pub const ENDINGS: [Ending; 16] = [
    Ending::Finish,
    Ending::FinishTimeout,
    Ending::FeedReturns,
    Ending::Shutdown,
    Ending::ShutdownNow,
    Ending::ShutdownTimeout,
    Ending::Close,
    Ending::CloseNow,
    Ending::Stopping,
    Ending::Token,
    Ending::TokenWithGrace,
    Ending::Detached,
    Ending::Drop,
    Ending::DropInPanic,
    Ending::RoutineFails,
    Ending::HandlerPanics,
];

/// Runs and audits one pool, and returns the number of operations.
pub fn round(ending: Ending, traffic: &Arc<impl Workload>) -> u64 {
    let _watchdog = Watchdog::start();
    let trigger = StopToken::new();
    // Disconnects when the pool drops its handler, which no worker can then be running.
    let (handler_alive, handler_dropped) = mpsc::channel::<()>();
    let pool = traffic.spawn(|pool| prepare(pool, ending, &trigger), handler_alive);

    let report = traffic.alongside(LENGTH, || {
        traffic.produce(fastrand::u64(..LENGTH), Some(&pool));
        end(pool, ending, &trigger, &**traffic)
    });

    if ending == Ending::Detached || report.as_ref().is_some_and(|report| report.timed_out) {
        handler_dropped.recv().expect_err("nothing is sent");
    }
    assert_eq!(handler_dropped.try_recv(), Err(TryRecvError::Disconnected));
    assert!(traffic.queue().is_closed());

    let unfinished = match report {
        Some(report) if !report.timed_out => report.unfinished,
        _ => traffic.queue().snapshot(),
    };
    if let Ending::Finish | Ending::FeedReturns = ending {
        assert_eq!(unfinished, []);
    }
    traffic.audit(&unfinished, &traffic.queue().stats());
    traffic.operations()
}

fn prepare(
    pool: PoolBuilder<'static, Key>,
    ending: Ending,
    trigger: &StopToken,
) -> PoolBuilder<'static, Key> {
    let triggered = trigger.clone();
    match ending {
        Ending::Token | Ending::Detached => pool.stop_on(trigger),
        Ending::TokenWithGrace => pool.stop_on(trigger).grace_period(short_delay()),
        Ending::HandlerPanics => pool.stop_on_panic(),
        Ending::FeedReturns => pool.feed(move |_| {
            triggered.wait();
            Ok(())
        }),
        Ending::RoutineFails => pool.routine("watch", move |_| {
            triggered.wait();
            Err("the watch broke".into())
        }),
        _ => pool,
    }
}

/// Ends the pool, and returns its report if this ending gives one.
fn end(
    pool: ThreadPool<Key>,
    ending: Ending,
    trigger: &StopToken,
    traffic: &impl Workload,
) -> Option<Report<Key>> {
    match ending {
        Ending::Close => traffic.queue().close(),
        Ending::CloseNow => traffic.queue().close_now(),
        Ending::Stopping => pool.stopping().stop(),
        Ending::HandlerPanics => traffic.produce(u64::MAX, None),
        _ => trigger.stop(),
    }
    let ended = match ending {
        Ending::Finish => pool.finish(),
        Ending::FinishTimeout => pool.finish_timeout(short_delay() * 50),
        Ending::Shutdown => pool.shutdown(),
        Ending::ShutdownNow => pool.shutdown_now(),
        Ending::ShutdownTimeout => pool.shutdown_timeout(short_delay() * 10),
        Ending::Detached | Ending::Drop | Ending::DropInPanic => {
            let_go(pool, ending);
            return None;
        }
        _ => pool.join(),
    };
    let expected = match ending {
        Ending::RoutineFails => Some(PoolErrorKind::Routine),
        Ending::HandlerPanics => Some(PoolErrorKind::Panic),
        _ => None,
    };
    assert_eq!(ended.as_ref().err().map(PoolError::kind), expected);
    ended.ok()
}

fn let_go(pool: ThreadPool<Key>, ending: Ending) {
    match ending {
        Ending::Detached => pool.detach(),
        Ending::DropInPanic => {
            let _ = catch_unwind(AssertUnwindSafe(|| {
                let _owned = pool;
                resume_unwind(Box::new("the owner panicked"))
            }));
        }
        _ => drop(pool),
    }
}
