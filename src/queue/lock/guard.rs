//! Holding the lock, and all that goes with letting go of it.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::shared::{Inner, Shared};
use super::waiters::WaitFor;
use crate::queue::identity::ThisThread;
use crate::signal::StopToken;
use crate::state::{Cleanup, Stage};
use crate::sync::{self, Condvar, MutexGuard};
use crate::time::{Time, Timeout};
use crate::util::contain::discard;
use crate::util::wake_up::WakeUp;

/// The lock, held. Dropping it wakes whoever has cause to wake, unlocks, and then does what the
/// operations left to be done outside the lock.
///
/// It learns all that by asking the state. So an operation has nothing to remember, unless it brings a new
/// kind of deadline. Most unlocks find that nobody sleeps and no deadline has moved, and ask no further.
pub(crate) struct Locked<'a, K> {
    pub shared: &'a Shared<K>,
    /// Taken by `drop`, which has to unlock before it is done.
    guard: Option<MutexGuard<'a, Inner<K>>>,
}

/// Work that runs user code or takes other locks.
struct AfterUnlock<'a, K> {
    shared: &'a Shared<K>,
    /// A token can stop other pools, which takes their locks and may lead back to this one.
    tokens: [Option<&'a StopToken>; 2],
    key: Option<K>,
    cleanup: Option<Cleanup<K>>,
}

impl<K> AfterUnlock<'_, K> {
    fn run(self) {
        self.tokens.into_iter().flatten().for_each(StopToken::stop);
        let was_cleaning_up = ThisThread::get().is_cleaning_up;
        ThisThread::edit(|thread| thread.is_cleaning_up = true);
        self.cleanup.into_iter().for_each(|cleanup| cleanup.run(&self.shared.name));
        discard(self.key);
        ThisThread::edit(|thread| thread.is_cleaning_up = was_cleaning_up);
    }
}

impl<'a, K> Locked<'a, K> {
    #[inline]
    pub fn new(shared: &'a Shared<K>) -> Self {
        Self { shared, guard: Some(shared.inner.lock()) }
    }

    /// Closes the queue, and lets its pools drain it. With many debounced keys, others get the lock in
    /// between. If the time is up before all of those are ready, the caller must go on to halt the queue.
    pub fn close(&mut self, timeout: Timeout) {
        let clock = &self.shared.clock;
        // Letting others in fires the queue's token, which leads back here.
        if !self.state.is_closed() {
            let stage = if self.pools > 0 { Stage::Draining } else { Stage::Closed };
            self.state.close(stage, &clock.now());
            while self.state.release_some(&clock.now()) && !timeout.has_passed() {
                self.let_others_in();
            }
        }
    }

    pub fn halt(&mut self) {
        let clock = &self.shared.clock;
        if self.state.stage() != Stage::Halted {
            self.state.close(Stage::Halted, &clock.now());
        }
    }

    /// Sleeps until woken or timed out. It may return for no reason, so every caller is a loop.
    pub fn sleep(&mut self, wait_for: WaitFor, timeout: Timeout) {
        // Not yet listed, because a thread that is busy with user code must not be chosen to wake.
        if self.unlock_if_needed() {
            return;
        }
        let condvar = Arc::new(Condvar::default());
        let serial = self.waiters.join(wait_for, &condvar);
        self.tell_group(wait_for, 1);
        // Once more, because the alarm for lingering depends on who sleeps.
        self.wake();
        if self.waiters.is_asleep(wait_for, serial) && !self.has_work_after_unlock() {
            timeout.wait(&condvar, self.guard());
        }
        self.waiters.leave(wait_for, serial);
        self.tell_group(wait_for, -1);
    }

    /// Like [`sleep`](Self::sleep), until the next deadline.
    pub fn sleep_as_delay_thread(&mut self) {
        if !self.unlock_if_needed() {
            let alarm = self.wake();
            if self.has_work_after_unlock() {
                return;
            }
            self.alarm = Some(alarm);
            Timeout::At(alarm).wait(&self.shared.delay_thread, self.guard());
            self.alarm = None;
        }
    }

    /// Unlocks for a moment. A thread that sleeps on the lock gets it before this one does again.
    pub fn let_others_in(&mut self) {
        let work = self.before_unlock();
        MutexGuard::unlocked_fair(self.guard(), || work.into_iter().for_each(AfterUnlock::run));
    }

    fn tell_group(&mut self, wait_for: WaitFor, more_producers: i32) {
        if let WaitFor::RoomIn(group, _) = wait_for {
            let now = self.shared.clock.now();
            self.state.count_waiting_producers(group, more_producers, &now);
        }
    }

    #[inline(never)]
    fn wake_and_unlock(&mut self) {
        let work = self.before_unlock();
        self.guard = None;
        if let Some(work) = work {
            work.run();
        }
    }

    /// A thread must not sleep on such work. Even a look at the state can leave some, by ending a drain.
    fn has_work_after_unlock(&self) -> bool {
        let outbox = &self.state.outbox;
        self.state.stage() != self.announced || outbox.key.is_some() || outbox.cleanup.is_some()
    }

    /// Does what an unlock would. Returns whether that took an unlock, so that things may have changed.
    fn unlock_if_needed(&mut self) -> bool {
        let Some(work) = self.before_unlock() else { return false };
        MutexGuard::unlocked_fair(self.guard(), || work.run());
        true
    }

    /// Wakes threads, and collects the work for after the unlock.
    fn before_unlock(&mut self) -> Option<AfterUnlock<'a, K>> {
        self.wake();
        if !self.has_work_after_unlock() {
            return None;
        }
        let (shared, inner) = (self.shared, &mut **self);
        let (old, new) = (inner.announced, inner.state.stage());
        let (key, cleanup) = (inner.state.outbox.key.take(), inner.state.outbox.cleanup.take());
        inner.announced = new;
        let tokens = [(&shared.closed, Stage::Draining), (&shared.halted, Stage::Halted)];
        let tokens = tokens.map(|(token, stage)| (old < stage && stage <= new).then_some(token));
        // The flags are set now, so that no thread finds the queue closed and its token not fired.
        tokens.iter().flatten().for_each(|token| token.set_flag());
        Some(AfterUnlock { shared, tokens, key, cleanup })
    }

    /// Wakes whoever has cause to wake. Returns when the delay thread next has something to do.
    fn wake(&mut self) -> Time {
        let (shared, now) = (self.shared, self.shared.clock.now());
        let Inner { state, waiters, alarm, .. } = &mut **self;
        while let Some(run) =
            state.outbox.cleanup.as_mut().and_then(|cleanup| cleanup.interrupted.pop())
        {
            shared.interruptions.store(state.interruptions(), Ordering::Release);
            waiters.wake_those_waiting_for(WaitFor::Stop(run), WakeUp::Interrupted);
        }
        // A destructor may add keys. If those adds swept more keys, there would be no end to it.
        if state.is_time_to_keep_up() && !ThisThread::get().is_cleaning_up {
            state.keep_up(&now);
        }
        if state.stage() == Stage::Draining {
            state.review_drain(&now);
        }
        let next = state.next_deadline(&now).min(waiters.wake(state, &shared.clock));
        // An alarm that is only too early is left alone, or each debounced add would cost a wake-up.
        // One that nothing needs is cleared, so that an idle queue stays quiet.
        if alarm.is_some_and(|alarm| next < alarm || (next == Time::NEVER && alarm != next)) {
            *alarm = None;
            sync::notify(&shared.delay_thread, WakeUp::AlarmIsWrong);
        }
        next
    }

    #[inline]
    fn guard(&mut self) -> &mut MutexGuard<'a, Inner<K>> {
        self.guard.as_mut().expect("it is held")
    }
}

impl<K> Drop for Locked<'_, K> {
    #[inline(always)]
    fn drop(&mut self) {
        let Inner { state, waiters, .. } = &mut **self;
        if state.needs_attention() || !waiters.is_empty() {
            return self.wake_and_unlock();
        }
        if std::mem::needs_drop::<K>() {
            if let Some(key) = state.outbox.key.take() {
                self.guard = None;
                discard(key);
            }
        }
    }
}

impl<K> Deref for Locked<'_, K> {
    type Target = Inner<K>;

    fn deref(&self) -> &Inner<K> {
        self.guard.as_ref().expect("it is held")
    }
}

impl<K> DerefMut for Locked<'_, K> {
    fn deref_mut(&mut self) -> &mut Inner<K> {
        self.guard()
    }
}
