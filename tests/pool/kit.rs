//! What the pool's tests share.

use std::cell::RefCell;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};
use std::thread;

use requeue::{
    Backoff, BatchContext, BoxError, Failure, Groups, PoolBuilder, PoolError, PoolErrorKind, Queue,
    QueueBuilder, Report, Run, RunContext, StopToken, ThreadPool,
};

pub use crate::rig::*;
pub use crate::watchdog::{Watchdog, until};

pub type Context = RunContext<Key>;
pub type Batch = BatchContext<Key>;
pub type Builder = PoolBuilder<'static, Key>;
pub type Ended = Result<Report<Key>, PoolError>;

/// A queue whose retries are due at once.
pub fn eager() -> Rig {
    Rig::with(|q| q.backoff(Backoff::constant(ZERO)))
}

/// A queue whose groups are the keys' first letters.
pub fn grouped(
    settings: impl FnOnce(QueueBuilder<Key>) -> QueueBuilder<Key>,
) -> (Rig, Groups<char, Key>) {
    let mut q = Rig::new();
    let builder = settings(Queue::builder().manual_clock(&q.clock));
    let (queue, groups) = builder.build_grouped(|key| key.chars().next().unwrap()).unwrap();
    q.queue = queue;
    (q, groups)
}

/// A pool of one worker, so that runs have one order.
pub fn solo<'a>(q: &Rig) -> PoolBuilder<'a, Key> {
    ThreadPool::builder(q).workers(1)
}

pub fn succeed(_: &Key, _: &Context) -> Result<(), Failure> {
    Ok(())
}

pub fn fail(_: &Key, _: &Context) -> Result<(), Failure> {
    Err("boom".into())
}

/// As a feed, this makes `run` return once the queue is idle.
pub fn nothing_more(_: &StopToken) -> Result<(), BoxError> {
    Ok(())
}

pub fn until_stopping(stopping: &StopToken) -> Result<(), BoxError> {
    stopping.wait();
    Ok(())
}

/// Describes the unfinished keys of a pool that ended well and in time.
#[track_caller]
pub fn left(ended: Ended) -> String {
    let report = ended.unwrap();
    assert!(!report.timed_out);
    assert!(report.unfinished.is_empty() || !report.is_complete());
    describe(&report.unfinished)
}

/// Checks the error's kind, and that its message or its sources have each of the `words`.
#[track_caller]
pub fn assert_error<T: Debug>(result: Result<T, PoolError>, kind: PoolErrorKind, words: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    let message = format!("{:#}", anyhow::Error::new(error));
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

/// What happened, in order, on any thread.
#[derive(Clone, Default)]
pub struct Journal(Arc<Mutex<Vec<String>>>);

impl Journal {
    pub fn note(&self, event: impl ToString) {
        self.0.lock().unwrap().push(event.to_string());
    }

    /// A hook that notes each run's key and outcome, as in "a Retrying".
    pub fn outcomes(&self) -> impl Fn(&Run<'_, Key>) + use<> {
        let journal = self.clone();
        move |run| {
            let outcome = format!("{:?}", run.outcome);
            journal.note(format!("{} {}", run.key, outcome.split('(').next().unwrap()));
        }
    }

    /// A handler that notes each key.
    pub fn keys(&self) -> impl Fn(&Key, &Context) -> Result<(), Failure> + use<> {
        let journal = self.clone();
        move |key, _| {
            journal.note(key);
            Ok(())
        }
    }

    /// A handler that notes each batch, as in "a b".
    pub fn batches(&self) -> impl Fn(&[Key], &Batch) -> Result<(), Failure> + use<> {
        let journal = self.clone();
        move |keys, _| {
            journal.note(keys.join(" "));
            Ok(())
        }
    }

    pub fn text(&self) -> String {
        self.0.lock().unwrap().join(", ")
    }

    pub fn sorted(&self) -> String {
        let mut events = self.0.lock().unwrap().clone();
        events.sort();
        events.join(", ")
    }

    pub fn wait_for(&self, event: &str) {
        until(|| self.0.lock().unwrap().iter().any(|noted| noted == event));
    }

    /// Notes `event` as this thread's very last act, and so late that only a join waits for it.
    pub fn note_at_exit(&self, event: &'static str) {
        let journal = self.clone();
        at_thread_exit(move || {
            thread::sleep(ms(2));
            journal.note(event);
        });
    }
}

/// Does `act` in a thread-local destructor. Only a thread's first call counts.
pub fn at_thread_exit(act: impl Fn() + 'static) {
    struct LastAct(Box<dyn Fn()>);
    impl Drop for LastAct {
        fn drop(&mut self) {
            self.0();
        }
    }
    thread_local!(static LAST_ACT: RefCell<Option<LastAct>> = const { RefCell::new(None) });
    LAST_ACT.with_borrow_mut(|last| {
        last.get_or_insert_with(|| LastAct(Box::new(act)));
    });
}
