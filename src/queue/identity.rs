//! What a thread is to queues and pools.

use std::any::Any;
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::state::AddRequest;
use crate::sync::thread_local;
use crate::util::contain::{Contained, catch_and_log};

/// Tells queues and pools apart, also from those that are gone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Identity(pub u64);

impl Identity {
    pub const NONE: Self = Self(0);

    pub fn new() -> Self {
        static LAST: AtomicU64 = AtomicU64::new(0);
        Self(LAST.fetch_add(1, Ordering::Relaxed) + 1)
    }
}

#[derive(Clone, Copy)]
pub(super) struct ThisThread {
    /// The pool that started it.
    pub pool: Identity,
    /// The queue whose keys it runs.
    pub works_for: Identity,
    /// The queue of the pool whose routine it runs.
    pub routine_of: Identity,
    /// The queue that last gave it a `Closed` error. The error itself cannot tell.
    pub closed_by: Identity,
    /// Whether it is dropping the keys and groups that a queue has let go of.
    pub is_cleaning_up: bool,
}

thread_local! {
    static THIS_THREAD: Cell<ThisThread> = const { Cell::new(ThisThread::NEW) };
    /// In a routine, a clone of the key in its last `Closed` error. A wrapper may hide the error's own.
    static REFUSED: Cell<Option<(Box<dyn Any>, AddRequest)>> = const { Cell::new(None) };
}

impl ThisThread {
    const NEW: Self = Self {
        pool: Identity::NONE,
        works_for: Identity::NONE,
        routine_of: Identity::NONE,
        closed_by: Identity::NONE,
        is_cleaning_up: false,
    };

    pub fn get() -> Self {
        THIS_THREAD.with(Cell::get)
    }

    pub fn edit(edit: impl FnOnce(&mut Self)) {
        let mut thread = Self::get();
        edit(&mut thread);
        THIS_THREAD.with(|cell| cell.set(thread));
    }

    pub fn is_worker_of(queue: Identity) -> bool {
        Self::get().works_for == queue
    }

    /// Every `Closed` error passes through here on its way to the caller, outside the lock.
    pub fn closed<E>(queue: Identity, error: E) -> E {
        Self::edit(|thread| thread.closed_by = queue);
        if Self::get().routine_of != Identity::NONE {
            REFUSED.with(Cell::take);
        }
        error
    }

    /// [`closed`](Self::closed), for an add.
    #[cold]
    pub fn refused<K: Clone + 'static>(queue: Identity, key: &K, request: &AddRequest) {
        Self::closed(queue, ());
        if Self::get().routine_of == queue {
            let key = catch_and_log("the clone of a refused key", || Contained::new(key.clone()));
            REFUSED.with(|refused| {
                refused.set(key.map(|key| (Box::new(key) as Box<dyn Any>, *request)))
            });
        }
    }

    pub fn take_refused<K: 'static>() -> Option<(Contained<K>, AddRequest)> {
        let (key, request) = REFUSED.with(Cell::take)?;
        Some((*key.downcast().ok()?, request))
    }
}
