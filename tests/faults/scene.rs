//! The stage for one fault: where it strikes, and what must be true afterwards.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use requeue::{Backoff, Failure, Queue, QueueBuilder, RunContext};

use crate::key::Key;
use crate::logger;
use crate::procfs::threads;
use crate::watchdog::{Watchdog, until};

/// The message of every injected panic.
pub const INJECTED: &str = "an injected fault";

/// A place where the library calls its user's code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Site {
    Hash,
    Eq,
    Clone,
    Drop,
    Debug,
    FairBy,
    Merge,
    Display,
    Source,
    Logger,
    GroupHash,
    GroupEq,
    GroupClone,
    GroupDrop,
    FailureDrop,
}

type Action = Arc<dyn Fn() + Send + Sync>;

#[derive(Clone, Default)]
pub struct Scene(Arc<Shared>);

#[derive(Default)]
struct Shared {
    name: String,
    trap: Mutex<Option<(Site, Action)>>,
    strikes: AtomicUsize,
    made: AtomicUsize,
    dropped: AtomicUsize,
    /// The keys that were accepted, and that the test has not seen succeed or listed since.
    owed: Mutex<BTreeSet<u32>>,
    logs: Mutex<Vec<String>>,
}

/// Plays a test, then checks that it left no key and no thread behind.
pub fn scenario<R: Send + 'static>(play: impl FnOnce(&Scene) -> R + Send + 'static) -> R {
    static SCENARIOS: AtomicUsize = AtomicUsize::new(0);
    let scene = Scene(Arc::new(Shared {
        name: format!("q{}", SCENARIOS.fetch_add(1, SeqCst)),
        ..Shared::default()
    }));
    logger::listen(&scene);

    let _watchdog = Watchdog::start();
    // The logger finds the scene by the name of the thread.
    let (stage, player) = (scene.clone(), thread::Builder::new().name(scene.name().to_owned()));
    let played = player.spawn(move || play(&stage)).expect("the thread starts").join();
    let result = played.unwrap_or_else(|panic| resume_unwind(panic));
    scene.disarm();
    scene.await_threads(0);

    let Shared { made, dropped, .. } = &*scene.0;
    assert_eq!(*scene.0.owed.lock(), BTreeSet::new(), "keys were lost");
    assert_eq!(made.load(SeqCst), dropped.load(SeqCst), "keys made, dropped");
    result
}

/// Panics without printing anything.
pub fn fault() -> ! {
    resume_unwind(Box::new(INJECTED))
}

impl Scene {
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// A queue whose threads and logs the scene can find, and whose retries are prompt.
    pub fn builder(&self) -> QueueBuilder<Key> {
        let backoff = Backoff::constant(Duration::from_micros(1));
        Queue::builder().name(self.name()).backoff(backoff)
    }

    /// A queue with the keys from 0 up to `keys` ready.
    pub fn queue(&self, keys: u32) -> Queue<Key> {
        let queue = self.builder().build().expect("the settings are valid");
        (0..keys).for_each(|id| self.add(&queue, id));
        queue
    }

    pub fn key(&self, id: u32) -> Key {
        Key::new(id, self)
    }

    /// Adds a key, which must be accounted for before the scenario ends.
    pub fn add(&self, queue: &Queue<Key>, id: u32) {
        self.0.owed.lock().insert(id);
        assert!(queue.add(self.key(id)).is_ok());
    }

    pub fn account_for(&self, key: &Key) {
        self.0.owed.lock().remove(&key.id);
    }

    /// Accounts for the keys that the queue still holds, and returns them in order of id.
    pub fn account_for_held(&self, queue: &Queue<Key>) -> Vec<u32> {
        let held = queue.snapshot();
        held.iter().for_each(|info| self.account_for(&info.key));
        let mut ids: Vec<_> = held.iter().map(|info| info.key.id).collect();
        ids.sort_unstable();
        ids
    }

    /// A handler that succeeds, and so accounts for its key, unless `first` fails.
    pub fn handler_after<F>(
        &self,
        first: F,
    ) -> impl Fn(&Key, &RunContext<Key>) -> Result<(), Failure> + Send + Sync + use<F>
    where
        F: Fn(&Key, &RunContext<Key>) -> Result<(), Failure> + Send + Sync,
    {
        let scene = self.clone();
        move |key, context| first(key, context).map(|()| scene.account_for(key))
    }

    /// A handler that always succeeds.
    pub fn handler(
        &self,
    ) -> impl Fn(&Key, &RunContext<Key>) -> Result<(), Failure> + Send + Sync + use<> {
        self.handler_after(|_, _| Ok(()))
    }

    /// Runs `action` at every call of `site`, except for the calls that it causes itself.
    pub fn at(&self, site: Site, action: impl Fn() + Send + Sync + 'static) {
        thread_local!(static ACTING: Cell<bool> = const { Cell::new(false) });
        let scene = self.clone();
        self.arm(site, move || {
            if !ACTING.replace(true) {
                action();
                scene.0.strikes.fetch_add(1, SeqCst);
                ACTING.set(false);
            }
        });
    }

    /// Panics in those calls of `site`, numbered from zero, that `chosen` picks.
    pub fn panic_at(&self, site: Site, chosen: impl Fn(usize) -> bool + Send + Sync + 'static) {
        let (scene, calls) = (self.clone(), AtomicUsize::new(0));
        self.arm(site, move || {
            if chosen(calls.fetch_add(1, SeqCst)) {
                scene.0.strikes.fetch_add(1, SeqCst);
                fault();
            }
        });
    }

    /// Runs the test's own code with no fault armed.
    pub fn unarmed<R>(&self, work: impl FnOnce() -> R) -> R {
        let trap = self.0.trap.lock().take();
        let result = work();
        *self.0.trap.lock() = trap;
        result
    }

    /// Drops keys that the test owns, with no fault armed.
    pub fn discard<T>(&self, keys: T) {
        self.unarmed(|| drop(keys));
    }

    fn disarm(&self) {
        // Dropped outside the lock: an action may own a queue, and so keys.
        let trap = self.0.trap.lock().take();
        drop(trap);
    }

    /// How often the armed fault has struck.
    pub fn strikes(&self) -> usize {
        self.0.strikes.load(SeqCst)
    }

    pub fn logged(&self, text: &str) -> bool {
        self.0.logs.lock().iter().any(|line| line.contains(text))
    }

    /// Waits until the queue and its pools have this many threads. A thread names itself a moment
    /// after it starts, and stays listed for a moment after it is joined.
    pub fn await_threads(&self, count: usize) {
        let prefix = format!("{}-", self.name());
        until(|| threads(&prefix).len() == count);
    }

    /// Marks a call of `site`, where the armed fault may strike.
    pub fn pass(&self, site: Site) {
        let trap = self.0.trap.lock().clone();
        if let Some((_, action)) = trap.filter(|(armed, _)| *armed == site) {
            action();
        }
    }

    pub fn count_made(&self) {
        self.0.made.fetch_add(1, SeqCst);
    }

    pub fn count_dropped(&self) {
        self.0.dropped.fetch_add(1, SeqCst);
    }

    pub fn note_log(&self, line: String) {
        self.0.logs.lock().push(line);
    }

    fn arm(&self, site: Site, action: impl Fn() + Send + Sync + 'static) {
        *self.0.trap.lock() = Some((site, Arc::new(action)));
    }
}
