//! The wake-up protocol: who sleeps for what, and when they are woken.
//!
//! Whoever lets go of the lock, by returning, sleeping or panicking, first compares the state with
//! what the sleepers wait for: see [`Waiters::wake`].
//!
//! Takers and producers are woken one at a time. The bad case would be two adds, one wake-up, and
//! a second key left beside a second sleeper. It cannot last: the thread that was woken lets go of
//! the lock too, and sees that key and that sleeper when it does.

use std::sync::Arc;

use super::sleepers::{Sleepers, Tag};
use crate::queue::identity::Identity;
use crate::state::{GroupId, Linger, RunId, Stage, State};
use crate::sync::Condvar;
use crate::time::{Clock, Time};
use crate::util::wake_up::WakeUp;

/// What a thread sleeps for.
#[derive(Clone, Copy)]
pub(crate) enum WaitFor {
    /// A key or a batch, for this worker of this pool, or else for a caller of `take`.
    Keys(Identity, usize),
    /// A reason for this worker of this pool to stop waiting for its next `init`.
    Rest(Identity, usize),
    /// Room for the key with this hash.
    Room(u32),
    /// The same, in a group that is at its own capacity.
    RoomIn(GroupId, u32),
    Goal(Goal),
    /// A reason to end a handler's `sleep` early.
    Stop(RunId),
}

#[derive(Clone, Copy)]
pub(crate) enum Goal {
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
pub(crate) struct Waiters {
    /// How many threads are inside a sleep, woken or not.
    count: usize,
    takers: Sleepers,
    lingering: Vec<LingeringPool>,
    resting: Sleepers,
    /// The stage at which the resting workers were last woken.
    rest_stage: Option<Stage>,
    producers: Sleepers,
    group_producers: Sleepers,
    last_group_woken: GroupId,
    handlers: Sleepers,
    /// One of each for each [`Goal`].
    watchers: [Sleepers; 2],
    times_held: [u64; 2],
}

impl Waiters {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Lists a sleeper, and returns its serial. It must [`leave`](Self::leave) afterwards.
    pub fn join(&mut self, wait_for: WaitFor, condvar: &Arc<Condvar>) -> u64 {
        self.count += 1;
        let (list, tag) = self.list(wait_for);
        list.join(tag, condvar)
    }

    pub fn is_asleep(&mut self, wait_for: WaitFor, serial: u64) -> bool {
        self.list(wait_for).0.is_asleep(serial)
    }

    pub fn leave(&mut self, wait_for: WaitFor, serial: u64) {
        self.count -= 1;
        self.list(wait_for).0.leave(serial);
    }

    /// Tells a watcher that its goal held, even if it no longer does when the watcher gets the lock.
    pub fn times_held(&self, goal: Goal) -> u64 {
        self.times_held[goal as usize]
    }

    pub fn add_lingering_pool(&mut self, pool: Identity, linger: Linger) {
        self.lingering.push(LingeringPool { pool, linger, workers: Sleepers::default() });
    }

    pub fn remove_lingering_pool(&mut self, pool: Identity) {
        self.lingering.retain(|other| other.pool != pool);
    }

    /// Wakes whoever has cause to wake. Returns when a worker that lingers will have, if nothing else
    /// happens. The delay thread sees to that.
    pub fn wake<K>(&mut self, state: &State<K>, clock: &Clock) -> Time {
        if state.is_closed() {
            self.wake_for_close(state);
        }
        if self.producers.can_wake_one() && state.has_room() {
            self.producers.wake_first(WakeUp::Room);
        }
        if self.group_producers.can_wake_one() && state.has_room() {
            self.wake_group_producer(state);
        }
        for goal in [Goal::Idle, Goal::Settled] {
            let watchers = &mut self.watchers[goal as usize];
            if !watchers.is_empty() && (goal.holds(state) || state.is_over()) {
                self.times_held[goal as usize] += u64::from(goal.holds(state));
                watchers.wake_all(WakeUp::WaitIsOver);
            }
        }
        if self.takers.can_wake_one() && state.can_start() {
            // So a key that is retried meets the same worker, and does not tour every dead connection.
            self.takers.wake_last(WakeUp::KeyCanStart);
        }
        if self.lingering.is_empty() {
            Time::NEVER
        } else {
            self.wake_lingering_worker(state, clock)
        }
    }

    /// Wakes those that wait for exactly this. It is for causes that the state does not show.
    #[inline]
    pub fn wake_those_waiting_for(&mut self, wait_for: WaitFor, reason: WakeUp) {
        let (list, tag) = self.list(wait_for);
        if !list.is_empty() {
            list.wake_tagged(tag..=tag, reason);
        }
    }

    /// Wakes a pool's workers from this number on.
    pub fn wake_surplus_workers(&mut self, pool: Identity, from: usize) {
        for wait_for in [WaitFor::Keys(pool, from), WaitFor::Rest(pool, from)] {
            let (list, first) = self.list(wait_for);
            list.wake_tagged(first..=(pool.0, u64::MAX), WakeUp::Surplus);
        }
    }

    /// The list that a sleeper belongs in, and the tag that it has there.
    #[inline]
    fn list(&mut self, wait_for: WaitFor) -> (&mut Sleepers, Tag) {
        match wait_for {
            WaitFor::Keys(pool, worker) => {
                let lingering = self.lingering.iter_mut().find(|other| other.pool == pool);
                let list = lingering.map_or(&mut self.takers, |pool| &mut pool.workers);
                (list, (pool.0, worker as u64))
            }
            WaitFor::Rest(pool, worker) => (&mut self.resting, (pool.0, worker as u64)),
            WaitFor::Room(hash) => (&mut self.producers, (hash.into(), 0)),
            WaitFor::RoomIn(group, hash) => {
                (&mut self.group_producers, (group.into(), hash.into()))
            }
            WaitFor::Goal(goal) => (&mut self.watchers[goal as usize], (0, 0)),
            WaitFor::Stop(run) => (&mut self.handlers, (run.handout.into(), run.index.into())),
        }
    }

    fn wake_group_producer<K>(&mut self, state: &State<K>) {
        if state.capacity_lifts > 0 {
            self.group_producers.wake_first(WakeUp::RoomInGroup);
        } else if let Some(group) = state.awaited_group_with_room(self.last_group_woken) {
            self.last_group_woken = group;
            let group = u64::from(group);
            self.group_producers
                .wake_first_tagged((group, 0)..=(group, u64::MAX), WakeUp::RoomInGroup);
        }
    }

    /// Wakes one if its batch is due, and otherwise returns when one will be.
    fn wake_lingering_worker<K>(&mut self, state: &State<K>, clock: &Clock) -> Time {
        // A taker that is waking will look again when it lets go of the lock.
        let is_any_waking = self.takers.is_any_waking()
            || self.lingering.iter().any(|pool| pool.workers.is_any_waking());
        if is_any_waking || !state.can_start() {
            return Time::NEVER;
        }
        let idle = self.lingering.iter_mut().filter(|pool| !pool.workers.is_empty());
        let batches = idle.map(|pool| (state.batch_due_at(&pool.linger), &mut pool.workers));
        match batches.min_by_key(|&(at, _)| at) {
            Some((at, workers)) if at <= clock.now().get() => {
                workers.wake_last(WakeUp::BatchIsDue);
                Time::NEVER
            }
            later => later.map_or(Time::NEVER, |(at, _)| at),
        }
    }

    fn wake_for_close<K>(&mut self, state: &State<K>) {
        self.producers.wake_all(WakeUp::Closed);
        self.group_producers.wake_all(WakeUp::Closed);
        if self.rest_stage.replace(state.stage()) != Some(state.stage()) {
            self.resting.wake_all(WakeUp::RestIsOver);
        }
        if state.is_drained() {
            let lingering = self.lingering.iter_mut().map(|pool| &mut pool.workers);
            lingering.chain([&mut self.takers]).for_each(|list| list.wake_all(WakeUp::Drained));
        }
        if state.stage() == Stage::Halted {
            self.handlers.wake_all(WakeUp::Halted);
        }
    }
}
