//! The lock around the state machine, and the wake-up protocol.
//!
//! No operation decides whom to wake. Whoever lets go of the lock, by returning or by panicking,
//! first compares the state with what the sleepers want: see [`Locked::wake`]. Only the delay thread
//! changes the state and then sleeps in one lock hold, so it does the same before it sleeps.
//!
//! Takers and producers are woken one at a time. The bad case would be two adds, one wake-up, and
//! a second key left beside a second sleeper. It cannot last: the thread that was woken lets go of
//! the lock too, and sees that key and that sleeper when it does.

use std::ops::{Deref, DerefMut};

use super::shared::{Inner, Shared};
use crate::state::{Stage, State};
use crate::sync::{self, Condvar, MutexGuard};
use crate::time::Time;

#[derive(Default)]
pub(super) struct Bells {
    takers: Condvar,
    producers: Condvar,
    watchers: Condvar,
    delay_thread: Condvar,
}

/// Who sleeps, and for what.
#[derive(Default)]
pub(super) struct Asleep {
    takers: Sleepers,
    producers: Sleepers,
    /// The key hash of each sleeping producer.
    awaited: Vec<u32>,
    /// One for each [`Goal`].
    watches: [Watch; 2],
    /// When the delay thread will next look at the deadlines. Zero if it is awake, or there is none.
    alarm: Time,
}

#[derive(Default)]
struct Sleepers {
    /// Threads that have gone to sleep and have not got the lock back.
    count: usize,
    /// Whether one of them has been woken already. It will wake the next, if there is cause.
    waking: bool,
}

impl Sleepers {
    /// Whether to wake one, given whether it would find what it waits for.
    #[inline]
    fn choose(&mut self, has_cause: bool) -> bool {
        let chosen = has_cause && !self.waking;
        self.waking |= chosen;
        chosen
    }

    fn leave(&mut self) {
        self.count -= 1;
        self.waking = false;
    }
}

/// What a watcher waits for.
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

#[derive(Default)]
struct Watch {
    wanted: bool,
    /// Tells a watcher that its goal held, even if it no longer does when the watcher gets the lock.
    times_held: u64,
}

impl<K> Shared<K> {
    #[inline]
    pub fn lock(&self) -> Locked<'_, K> {
        Locked { shared: self, inner: self.inner.lock() }
    }

    /// Like [`lock`](Self::lock), for the calls that producers and workers make in tight loops.
    #[inline]
    pub(super) fn lock_in_turns(&self) -> Locked<'_, K> {
        Locked { shared: self, inner: sync::lock_in_turns(&self.inner) }
    }
}

/// The lock, held. Dropping it wakes whoever has cause to wake.
pub(crate) struct Locked<'a, K> {
    shared: &'a Shared<K>,
    inner: MutexGuard<'a, Inner<K>>,
}

impl<K> Locked<'_, K> {
    #[inline]
    fn wake(&mut self) {
        let Asleep { takers, producers, watches: [idle, settled], .. } = &self.asleep;
        if takers.count + producers.count > 0 || idle.wanted || settled.wanted {
            self.wake_callers();
        }
        if self.state.take_deadline_news() {
            self.correct_alarm();
        }
    }

    /// An alarm that is only too early is left alone, or each debounced add would cost a wake-up.
    /// One that nothing needs is cleared, so that an idle queue stays quiet.
    #[inline(never)]
    fn correct_alarm(&mut self) {
        let (next, alarm) = (self.state.next_deadline(), self.asleep.alarm);
        let is_needless = next == Time::NEVER && alarm != Time::NEVER;
        if alarm != Time::ZERO && (next < alarm || is_needless) {
            self.rouse_delay_thread();
        }
    }

    #[inline(never)]
    fn wake_callers(&mut self) {
        let (bells, Inner { state, asleep, pools_waiting, .. }) =
            (&self.shared.bells, &mut *self.inner);
        if asleep.takers.count > 0 {
            if state.is_drained() {
                bells.takers.notify_all();
            } else if asleep.takers.choose(state.can_start()) {
                bells.takers.notify_one();
            }
        }
        if asleep.producers.count > 0 {
            if state.is_closed() {
                bells.producers.notify_all();
            } else if asleep.producers.choose(*pools_waiting > 0 || state.has_room()) {
                bells.producers.notify_one();
            }
        }
        for goal in [Goal::Idle, Goal::Settled] {
            let watch = &mut asleep.watches[goal as usize];
            if watch.wanted && (goal.holds(state) || state.is_over()) {
                watch.wanted = false;
                watch.times_held += u64::from(goal.holds(state));
                bells.watchers.notify_all();
            }
        }
    }

    /// Fires a closed queue's tokens.
    #[inline(never)]
    fn announce_close(&mut self) {
        let Shared { closed, halted, .. } = self.shared;
        for (token, stage) in [(closed, Stage::Closed), (halted, Stage::Halted)] {
            // A token can stop other pools, which takes their locks and may lead back to this one.
            if self.state.stage() >= stage && !token.is_stopped() {
                MutexGuard::unlocked(&mut self.inner, || token.stop());
            }
        }
    }

    pub(super) fn rouse_delay_thread(&mut self) {
        self.asleep.alarm = Time::ZERO;
        self.shared.bells.delay_thread.notify_one();
    }

    /// Makes every sleeping taker ask itself again whether it still wants a key.
    pub(super) fn rouse_takers(&mut self) {
        self.shared.bells.takers.notify_all();
    }

    /// Wakes the producers that wait for room for a key that is now held, since they can merge.
    #[inline]
    pub(super) fn rouse_producers_of(&mut self, hash: u32) {
        if !self.asleep.awaited.is_empty() && self.asleep.awaited.contains(&hash) {
            self.shared.bells.producers.notify_all();
        }
    }

    pub(super) fn sleep_as_taker(&mut self, until: Time) {
        self.asleep.takers.count += 1;
        self.sleep(&self.shared.bells.takers, until);
        self.asleep.takers.leave();
    }

    pub(super) fn sleep_as_producer(&mut self, hash: u32, until: Time) {
        self.asleep.producers.count += 1;
        self.asleep.awaited.push(hash);
        self.sleep(&self.shared.bells.producers, until);
        let mine = self.asleep.awaited.iter().position(|&awaited| awaited == hash);
        self.asleep.awaited.swap_remove(mine.expect("a sleeping producer is listed"));
        self.asleep.producers.leave();
    }

    /// Returns whether the goal held at some moment of the sleep.
    pub(super) fn sleep_as_watcher(&mut self, goal: Goal, until: Time) -> bool {
        let watch = &mut self.asleep.watches[goal as usize];
        watch.wanted = true;
        let before = watch.times_held;
        self.sleep(&self.shared.bells.watchers, until);
        self.asleep.watches[goal as usize].times_held != before
    }

    pub(super) fn sleep_as_delay_thread(&mut self, until: Time) {
        self.wake();
        self.asleep.alarm = until;
        self.sleep(&self.shared.bells.delay_thread, until);
        self.asleep.alarm = Time::ZERO;
    }

    /// May return for no reason, so every caller is a loop.
    fn sleep(&mut self, bell: &Condvar, until: Time) {
        match until {
            Time::NEVER => bell.wait(&mut self.inner),
            _ => _ = bell.wait_for(&mut self.inner, until.since(sync::now())),
        }
    }
}

impl<K> Drop for Locked<'_, K> {
    #[inline]
    fn drop(&mut self) {
        self.wake();
        if self.state.is_closed() {
            self.announce_close();
        }
    }
}

impl<K> Deref for Locked<'_, K> {
    type Target = Inner<K>;

    #[inline]
    fn deref(&self) -> &Inner<K> {
        &self.inner
    }
}

impl<K> DerefMut for Locked<'_, K> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Inner<K> {
        &mut self.inner
    }
}
