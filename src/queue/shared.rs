//! What the handles, tasks and threads of one queue share.

use crossbeam_utils::CachePadded;

use super::lock::{Asleep, Bells};
use crate::contain::discard;
use crate::logging::{Text, emit};
use crate::state::{Group, Remains, State};
use crate::stop::StopToken;
use crate::sync::Mutex;
use crate::time::{Backoff, Clock};

pub(super) type GroupOf<K> = Box<dyn Fn(&K) -> Group + Send + Sync>;

/// What a queue's handles and its delay thread share.
pub(crate) struct Shared<K> {
    pub name: String,
    pub clock: Clock,
    pub backoff: Backoff,
    /// Fires when the queue closes in any way.
    pub closed: StopToken,
    /// Fires when the queue stops handing out keys.
    pub halted: StopToken,
    pub(super) hasher: ahash::RandomState,
    pub(super) group_of: Option<GroupOf<K>>,
    pub(super) bells: Bells,
    /// Padded, so that writing it does not evict the fields above from other cores.
    pub(super) inner: CachePadded<Mutex<Inner<K>>>,
}

pub(crate) struct Inner<K> {
    pub state: State<K>,
    pub(super) asleep: Asleep,
    /// How many pools are waiting for their checks. Capacity does not apply meanwhile.
    pub(super) pools_waiting: usize,
    /// How many workers all pools have.
    pub workers: usize,
    /// The count of new adds when the last `Report` was made. Only later ones can be unlisted.
    pub(super) added_at_report: u64,
    /// Whether the last handle is gone.
    pub(super) abandoned: bool,
}

impl<K> Shared<K> {
    pub(super) fn new(
        name: String,
        clock: Clock,
        backoff: Backoff,
        group_of: Option<GroupOf<K>>,
        state: State<K>,
    ) -> Self {
        let inner = Inner {
            state,
            asleep: Asleep::default(),
            pools_waiting: 0,
            workers: 0,
            added_at_report: 0,
            abandoned: false,
        };
        Self {
            name,
            clock,
            backoff,
            closed: StopToken::new(),
            halted: StopToken::new(),
            hasher: ahash::RandomState::new(),
            group_of,
            bells: Bells::default(),
            inner: CachePadded::new(Mutex::new(inner)),
        }
    }
}

impl<K> Drop for Shared<K> {
    fn drop(&mut self) {
        let inner = self.inner.get_mut();
        let keys =
            (inner.state.stats().added - inner.added_at_report).min(inner.state.len() as u64);
        if keys > 0 {
            let queue = Text(&self.name);
            emit!(Warn, queue:%, keys; "{queue}: dropped with {keys} unfinished key(s) left behind");
        }
        inner.state.drop_keys_with(discard);
    }
}

/// Drops what is left of a key. Call it outside the lock.
#[inline]
pub(super) fn discard_remains<K>(remains: Option<Remains<K>>) {
    // A group contains its own panics.
    if let Some((key, _group)) = remains {
        discard(key);
    }
}
