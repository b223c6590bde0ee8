//! Holding the lock, and all that goes with letting go of it.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::shared::{Inner, Shared};
use super::waiters::WaitFor;
use crate::queue::identity::ThisThread;
use crate::signal::StopToken;
use crate::state::{Cleanup, GroupChange, Stage};
use crate::sync::{self, Condvar, MutexGuard};
use crate::time::{Time, Timeout};
use crate::util::wake_up::WakeUp;

/// The lock, held. Dropping it wakes whoever has cause to wake, unlocks, and then does what the
/// operations left to be done outside the lock.
///
/// It learns all that by asking the state. So an operation has nothing to remember, unless it
/// brings a new kind of deadline.
pub(crate) struct Locked<'a, K> {
    pub shared: &'a Shared<K>,
    /// Taken by `drop`, which has to unlock before it is done.
    guard: Option<MutexGuard<'a, Inner<K>>>,
}

/// Work that runs user code or takes other locks.
struct AfterUnlock<'a, K> {
    /// A token can stop other pools, which takes their locks and may lead back to this one.
    tokens: [Option<&'a StopToken>; 2],
    cleanup: Option<Cleanup<K>>,
}

impl<K> AfterUnlock<'_, K> {
    fn run(self) {
        self.tokens.into_iter().flatten().for_each(StopToken::stop);
        if let Some(cleanup) = self.cleanup {
            let was_cleaning_up = ThisThread::get().is_cleaning_up;
            ThisThread::edit(|thread| thread.is_cleaning_up = true);
            cleanup.run();
            ThisThread::edit(|thread| thread.is_cleaning_up = was_cleaning_up);
        }
    }
}

impl<'a, K> Locked<'a, K> {
    pub fn new(shared: &'a Shared<K>) -> Self {
        Self { shared, guard: Some(shared.inner.lock()) }
    }

    /// Moves the queue on to `stage`. With many debounced keys, others get the lock in between.
    pub fn close(&mut self, stage: Stage) {
        self.close_within(stage, Timeout::Never);
    }

    /// If the time is up before all debounced keys are ready, the caller must go on to halt the queue.
    pub fn close_within(&mut self, stage: Stage, timeout: Timeout) {
        let clock = &self.shared.clock;
        // Letting others in fires the queue's token, which leads back here.
        if self.state.stage() < stage {
            self.state.close(stage, &clock.now());
            while self.state.release_for_drain(&clock.now()) && !timeout.has_passed() {
                self.let_others_in();
            }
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
        self.tell_group(wait_for, GroupChange::ProducerWaits);
        // Once more, because the alarm for lingering depends on who sleeps.
        self.wake();
        if self.waiters.is_asleep(wait_for, serial) {
            timeout.wait(&condvar, self.guard());
        }
        self.waiters.leave(wait_for, serial);
        self.tell_group(wait_for, GroupChange::ProducerLeaves);
    }

    /// Like [`sleep`](Self::sleep), until the next deadline.
    pub fn sleep_as_delay_thread(&mut self) {
        if !self.unlock_if_needed() {
            let alarm = self.wake();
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

    /// A group knows of its sleeping producers, so that it keeps its id and says when it has room.
    fn tell_group(&mut self, wait_for: WaitFor, change: GroupChange) {
        if let WaitFor::RoomIn(group, _) = wait_for {
            let now = self.shared.clock.now();
            self.state.change_group(group, change, &now);
        }
    }

    /// Whether [`before_unlock`](Self::before_unlock) could find anything to do.
    #[inline]
    fn needs_more_than_unlock(&self) -> bool {
        let Inner { state, waiters, alarm, announced, .. } = &**self;
        !waiters.is_empty()
            || state.has_deadlines()
            || alarm.is_some_and(|alarm| alarm != Time::NEVER)
            || state.has_outbox()
            || state.stage() != *announced
    }

    #[inline(never)]
    fn wake_and_unlock(&mut self) {
        let work = self.before_unlock();
        self.guard = None;
        if let Some(work) = work {
            work.run();
        }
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
        let (shared, inner) = (self.shared, &mut **self);
        let (old, new, cleanup) =
            (inner.announced, inner.state.stage(), inner.state.take_cleanup());
        if old == new && cleanup.is_none() {
            return None;
        }
        inner.announced = new;
        let tokens = [(&shared.closed, Stage::Closed), (&shared.halted, Stage::Halted)];
        let tokens = tokens.map(|(token, stage)| (old < stage && stage <= new).then_some(token));
        // The flags are set now, so that no thread finds the queue closed and its token not fired.
        tokens.iter().flatten().for_each(|token| token.set_flag());
        Some(AfterUnlock { tokens, cleanup })
    }

    /// Wakes whoever has cause to wake. Returns when the delay thread next has something to do.
    fn wake(&mut self) -> Time {
        let shared = self.shared;
        let Inner { state, waiters, alarm, .. } = &mut **self;
        while let Some(run) = state.pop_interrupted() {
            shared.interruptions.store(state.interruptions(), Ordering::Release);
            waiters.wake_those_waiting_for(WaitFor::Stop(run), WakeUp::Interrupted);
        }
        let mut next = Time::NEVER;
        if state.has_deadlines() {
            // A destructor may add keys. If those adds swept more keys, there would be no end to it.
            if state.is_time_to_keep_up() && !ThisThread::get().is_cleaning_up {
                state.keep_up(&shared.clock.now());
            }
            next = state.next_deadline();
        }
        next = next.min(waiters.wake(state, &shared.clock));
        // An alarm that is only too early is left alone, or each debounced add would cost a wake-up.
        // One that nothing needs is cleared, so that an idle queue stays quiet.
        if alarm.is_some_and(|alarm| next < alarm || (next == Time::NEVER && alarm != next)) {
            *alarm = None;
            sync::notify(&shared.delay_thread, WakeUp::AlarmIsWrong);
        }
        next
    }

    fn guard(&mut self) -> &mut MutexGuard<'a, Inner<K>> {
        self.guard.as_mut().expect("it is held")
    }
}

impl<K> Drop for Locked<'_, K> {
    #[inline]
    fn drop(&mut self) {
        if self.needs_more_than_unlock() {
            self.wake_and_unlock();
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
