//! The wake-up protocol: who sleeps for what, and when they are woken.
//!
//! Whoever lets go of the lock, by returning, sleeping or panicking, first compares the state with
//! what the sleepers wish for: see [`Waiters::wake`]. So an operation cannot forget a wake-up.
//!
//! Takers and producers are woken one at a time. The bad case would be two adds, one wake-up, and
//! a second key left beside a second sleeper. It cannot last: the thread that was woken lets go of
//! the lock too, and sees that key and that sleeper when it does.

use std::sync::Arc;

use super::identity::Identity;
use super::sleepers::{Sleepers, Tag};
use crate::state::{Linger, RunId, Stage, State};
use crate::sync::Condvar;
use crate::time::{Clock, Time};
use crate::util::wake_up::WakeUp;

/// What a thread sleeps for.
#[derive(Clone, Copy)]
pub(super) enum Wish {
    /// A key or a batch, for this worker of this pool, or else for a caller of `take`.
    Keys(Identity, usize),
    /// Room for the key with this hash.
    Room(u32),
    Goal(Goal),
    /// A reason to end a handler's `sleep` early.
    Stop(RunId),
}

#[derive(Clone, Copy)]
pub(super) enum Goal {
    Idle,
    Settled,
}

impl Goal {
    pub fn holds<K>(self, state: &State<K>) -> bool {
        match self {
            Self::Idle => state.is_idle(),
            Self::Settled => state.is_settled(),
        }
    }
}

/// The workers of a pool that waits for full batches.
struct LingeringPool {
    pool: Identity,
    linger: Linger,
    workers: Sleepers,
}

#[derive(Default)]
pub(super) struct Waiters {
    /// How many threads are inside a sleep, but for the delay thread, plus how many pools linger.
    count: usize,
    /// The same, without the threads that wait for keys. Usually it is zero.
    others: usize,
    takers: Sleepers,
    producers: Sleepers,
    handlers: Sleepers,
    /// One of each for each [`Goal`].
    watchers: [Sleepers; 2],
    /// Tells a watcher that its goal held, even if it no longer does when the watcher gets the lock.
    pub times_held: [u64; 2],
    lingering: Vec<LingeringPool>,
    /// When a lingering worker is to be woken if nothing else happens. The delay thread sees to that.
    pub linger_ends: Option<Time>,
}

impl Waiters {
    /// Lists a sleeper, and returns its serial. It must [`leave`](Self::leave) afterwards.
    pub fn join(&mut self, wish: Wish, condvar: &Arc<Condvar>) -> u64 {
        self.count += 1;
        self.others += usize::from(!matches!(wish, Wish::Keys(..)));
        let (list, tag) = self.list(wish);
        list.join(tag, condvar)
    }

    pub fn is_asleep(&mut self, wish: Wish, serial: u64) -> bool {
        self.list(wish).0.is_asleep(serial)
    }

    pub fn leave(&mut self, wish: Wish, serial: u64) {
        self.count -= 1;
        self.others -= usize::from(!matches!(wish, Wish::Keys(..)));
        self.list(wish).0.leave(serial);
    }

    /// The list for a wish, and the tag that it has there.
    fn list(&mut self, wish: Wish) -> (&mut Sleepers, Tag) {
        match wish {
            Wish::Keys(pool, worker) => {
                let lingering = self.lingering.iter_mut().find(|other| other.pool == pool);
                let list = lingering.map_or(&mut self.takers, |pool| &mut pool.workers);
                (list, (pool.0, worker as u64))
            }
            Wish::Room(hash) => (&mut self.producers, (hash.into(), 0)),
            Wish::Goal(goal) => (&mut self.watchers[goal as usize], (0, 0)),
            Wish::Stop(run) => (&mut self.handlers, (run.0.into(), 0)),
        }
    }

    pub fn add_lingering_pool(&mut self, pool: Identity, linger: Linger) {
        self.count += 1;
        self.others += 1;
        self.lingering.push(LingeringPool { pool, linger, workers: Sleepers::default() });
    }

    pub fn remove_lingering_pool(&mut self, pool: Identity) {
        self.count -= 1;
        self.others -= 1;
        self.lingering.retain(|other| other.pool != pool);
        debug_assert!(self.linger_ends.is_none() || !self.lingering.is_empty());
    }

    /// Whether [`wake`](Self::wake) may have anything to do. While a taker is waking, the other
    /// takers are its concern, unless the queue is closed.
    pub fn need_a_look<K>(&self, state: &State<K>) -> bool {
        self.count > 0 && (!self.takers.is_any_waking() || self.others > 0 || state.is_closed())
    }

    /// Wakes whoever has cause to wake. Returns whether `linger_ends` has changed.
    pub fn wake<K>(&mut self, state: &State<K>, clock: &Clock) -> bool {
        if state.is_closed() {
            self.wake_for_close(state);
        }
        if self.others > 0 {
            self.wake_producer_and_watchers(state);
        }
        if !self.takers.is_any_waking() && !self.takers.is_empty() && state.can_start() {
            self.takers.wake_first(WakeUp::KeyCanStart);
        }
        !self.lingering.is_empty() && self.wake_lingering_worker(state, clock)
    }

    fn wake_producer_and_watchers<K>(&mut self, state: &State<K>) {
        if !self.producers.is_empty() && !self.producers.is_any_waking() && state.has_room() {
            self.producers.wake_first(WakeUp::Room);
        }
        for goal in [Goal::Idle, Goal::Settled] {
            let watchers = &mut self.watchers[goal as usize];
            if !watchers.is_empty() && (goal.holds(state) || state.is_over()) {
                self.times_held[goal as usize] += u64::from(goal.holds(state));
                watchers.wake_all(WakeUp::WaitIsOver);
            }
        }
    }

    /// Wakes those with exactly this wish. The state does not show their cause.
    pub fn wake_those_with(&mut self, wish: Wish, reason: WakeUp) {
        let (list, tag) = self.list(wish);
        list.wake_tagged(tag..=tag, reason);
    }

    /// Wakes a pool's workers from this number on.
    pub fn wake_surplus_workers(&mut self, pool: Identity, from: usize) {
        let (list, first) = self.list(Wish::Keys(pool, from));
        list.wake_tagged(first..=(pool.0, u64::MAX), WakeUp::Surplus);
    }

    pub fn has_producers(&self) -> bool {
        !self.producers.is_empty()
    }

    /// Wakes one if its batch is due, and otherwise notes when one will be. Returns whether that
    /// time has changed.
    fn wake_lingering_worker<K>(&mut self, state: &State<K>, clock: &Clock) -> bool {
        let old = self.linger_ends.take();
        // A taker that is waking will look again when it lets go of the lock.
        let is_any_waking = self.takers.is_any_waking()
            || self.lingering.iter().any(|pool| pool.workers.is_any_waking());
        if state.can_start() && !is_any_waking {
            let idle = self.lingering.iter_mut().filter(|pool| !pool.workers.is_empty());
            let batches = idle.map(|pool| (state.batch_due_at(&pool.linger), &mut pool.workers));
            match batches.min_by_key(|&(at, _)| at) {
                Some((at, workers)) if at <= clock.now().get() => {
                    workers.wake_first(WakeUp::BatchIsDue)
                }
                later => self.linger_ends = later.map(|(at, _)| at),
            }
        }
        self.linger_ends != old
    }

    fn wake_for_close<K>(&mut self, state: &State<K>) {
        self.producers.wake_all(WakeUp::Closed);
        if state.is_drained() {
            let lingering = self.lingering.iter_mut().map(|pool| &mut pool.workers);
            lingering.chain([&mut self.takers]).for_each(|list| list.wake_all(WakeUp::Drained));
        }
        if state.stage() == Stage::Halted {
            self.handlers.wake_all(WakeUp::Halted);
        }
    }
}
