//! What a thread is to queues and pools.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::sync::thread_local;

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
    /// The queue that last gave it a `Closed` error. The error itself cannot tell.
    pub closed_by: Identity,
    /// Whether it is dropping the keys and groups that a queue has let go of.
    pub is_cleaning_up: bool,
}

thread_local! {
    static THIS_THREAD: Cell<ThisThread> = const { Cell::new(ThisThread::NEW) };
}

impl ThisThread {
    const NEW: Self = Self {
        pool: Identity::NONE,
        works_for: Identity::NONE,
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

    /// Every `Closed` error passes through here on its way to the caller.
    pub fn closed<E>(queue: Identity, error: E) -> E {
        Self::edit(|thread| thread.closed_by = queue);
        error
    }
}
