//! Short-lived pools, each ended at a random moment while its producers are still at work.

use std::fmt::Debug;
use std::hash::Hash;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, TryRecvError};
use std::time::{Duration, Instant};

use requeue::{DelayReason, KeyInfo, PoolError, PoolErrorKind, Report, StopToken, ThreadPool};

use crate::seen::Event;
use crate::traffic::short_delay;
use crate::watchdog::Watchdog;
use crate::workload::{Builder, MAX_RETRIES, Workload, number};

/// A drain with no deadline of its own goes on for at least this long, if it has work.
const DRAIN_TIME: Duration = Duration::from_secs(2);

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
pub fn round<W: Workload>(ending: Ending, traffic: &Arc<W>) -> u64 {
    let _watchdog = Watchdog::start();
    let (trigger, began) = (StopToken::new(), Instant::now());
    let (has_reader, allows_failures) = (fastrand::bool(), fastrand::u8(..4) == 0);
    let finishes = matches!(ending, Ending::Finish | Ending::FeedReturns);
    if ending == Ending::FeedReturns {
        traffic.become_job();
    }
    // Disconnects when the pool drops its handler, which no worker can then be running.
    let (handler_alive, handler_dropped) = mpsc::channel::<()>();
    let prepare = |pool| {
        let pool = if has_reader { with_reader(pool, traffic) } else { pool };
        prepare(if allows_failures { pool.allow_failures() } else { pool }, ending, &trigger)
    };
    let pool = traffic.spawn(prepare, handler_alive);

    let (ended, was_cut_short) = traffic.alongside(LENGTH, || {
        traffic.produce(fastrand::u64(..LENGTH), Some(&pool));
        end(pool, ending, &trigger, &**traffic)
    });
    let (report, error) = ended.map_or_else(|error| (None, Some(error)), |report| (report, None));

    if ending == Ending::Detached || report.as_ref().is_some_and(|report| report.timed_out) {
        handler_dropped.recv().expect_err("nothing is sent");
    }
    assert_eq!(handler_dropped.try_recv(), Err(TryRecvError::Disconnected));
    assert!(traffic.queue().is_closed());

    let failed = traffic.take_failed();
    let expected = match ending {
        Ending::RoutineFails => Some(PoolErrorKind::Routine),
        Ending::HandlerPanics => Some(PoolErrorKind::Panic),
        _ if finishes && !allows_failures && !failed.is_empty() => Some(PoolErrorKind::KeysFailed),
        _ => None,
    };
    assert_eq!(error.as_ref().map(PoolError::kind), expected, "{error:?}");
    Event::KeysFailed.note_if(expected == Some(PoolErrorKind::KeysFailed));

    let unfinished = match report {
        Some(report) if !report.timed_out => {
            assert_eq!(report.failed, failed);
            assert_eq!(report.is_complete(), failed.is_empty() && report.unfinished.is_empty());
            report.unfinished
        }
        _ => traffic.queue().snapshot(),
    };
    if finishes {
        assert_eq!(unfinished.len(), usize::from(has_reader), "{unfinished:?}");
    }
    let drains =
        [Ending::Shutdown, Ending::Close, Ending::Stopping, Ending::Drop].contains(&ending);
    // The reader's key may come after the drain, and change what another waits for.
    if drains && !was_cut_short && !has_reader && began.elapsed() < DRAIN_TIME {
        Event::WholeDrain.note();
        for info in &unfinished {
            assert!(may_outlast_a_drain(info, &**traffic), "the drain left {info:?}");
        }
    }
    traffic.audit(&unfinished, &traffic.queue().stats());
    traffic.operations()
}

/// A drain that has all the time it needs leaves only timers, used-up retries and paused keys.
fn may_outlast_a_drain<W: Workload>(info: &KeyInfo<W::Key>, traffic: &W) -> bool {
    traffic.may_be_paused(number(&info.key))
        || match info.delayed_by {
            // The timer of a key that was given up shows as a cooldown.
            Some(DelayReason::Timer | DelayReason::Cooldown) => true,
            Some(DelayReason::Retry) => info.retries >= MAX_RETRIES || traffic.has_dead_hosts(),
            _ => false,
        }
}

/// Adds a routine that reads rows until one is refused. The queue has to keep that one too.
fn with_reader<W: Workload>(pool: Builder<W::Key>, traffic: &Arc<W>) -> Builder<W::Key> {
    let traffic = Arc::clone(traffic);
    pool.routine("reader", move |stopping| {
        let add_row = || traffic.add_row().inspect_err(|_| Event::RefusedKey.note());
        (0..fastrand::u64(..LENGTH)).try_for_each(|_| add_row())?;
        // It rests, or the queue of a job would never be idle.
        stopping.wait();
        loop {
            add_row()?;
        }
    })
}

fn prepare<K>(pool: Builder<K>, ending: Ending, trigger: &StopToken) -> Builder<K>
where
    K: Hash + Eq + Clone + Debug + Send + Sync + 'static,
{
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
fn end<W: Workload>(
    pool: ThreadPool<W::Key>,
    ending: Ending,
    trigger: &StopToken,
    traffic: &W,
) -> Result<Option<Report<W::Key>>, PoolError> {
    match ending {
        Ending::Finish | Ending::FinishTimeout => traffic.become_job(),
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
            return Ok(None);
        }
        _ => pool.join(),
    };
    ended.map(Some)
}

fn let_go<K>(pool: ThreadPool<K>, ending: Ending) {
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
