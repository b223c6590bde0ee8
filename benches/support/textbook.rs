//! The rival that a careful engineer writes in an afternoon.

use std::borrow::Borrow;
use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, Hash, RandomState};

use parking_lot::{Condvar, Mutex};

/// It has std's hasher, unless it is given another.
#[derive(Default)]
pub struct Textbook<K, S = RandomState> {
    state: Mutex<State<K, S>>,
    ready: Condvar,
    failures: Mutex<HashMap<K, u32, S>>,
}

/// The same with the hasher that requeue has.
pub type TextbookWithAhash<K> = Textbook<K, ahash::RandomState>;

#[derive(Default)]
struct State<K, S> {
    order: VecDeque<K>,
    waiting: HashSet<K, S>,
    running: HashSet<K, S>,
    closed: bool,
}

impl<K: Hash + Eq + Clone + Default, S: BuildHasher + Default> Textbook<K, S> {
    /// Like `add_ref`, this copies no key for a merge.
    pub fn add<Q: Hash + Eq + ToOwned<Owned = K> + ?Sized>(&self, key: &Q)
    where
        K: Borrow<Q>,
    {
        let mut state = self.state.lock();
        if state.closed || state.waiting.contains(key) {
            return;
        }
        state.waiting.insert(key.to_owned());
        if !state.running.contains(key) {
            state.order.push_back(key.to_owned());
            self.ready.notify_one();
        }
    }

    pub fn take(&self) -> Option<K> {
        let mut state = self.state.lock();
        self.ready.wait_while(&mut state, |state| state.order.is_empty() && !state.closed);
        let key = state.order.pop_front()?;
        let copy = state.waiting.take(&key).expect("a queued key is waiting");
        state.running.insert(copy);
        Some(key)
    }

    pub fn done(&self, key: K) {
        self.failures.lock().remove(&key);
        let mut state = self.state.lock();
        state.running.remove(&key);
        if state.waiting.contains(&key) {
            state.order.push_back(key);
            self.ready.notify_one();
        }
    }

    /// A worker's whole life.
    pub fn work(&self, handler: impl Fn(&K)) {
        while let Some(key) = self.take() {
            handler(&key);
            self.done(key);
        }
    }

    pub fn close(&self) {
        self.state.lock().closed = true;
        self.ready.notify_all();
    }

    /// Closes without running what is left.
    pub fn abandon(&self) {
        *self.state.lock() = State { closed: true, ..State::default() };
        self.ready.notify_all();
    }
}
