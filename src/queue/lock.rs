//! The lock around the state machine, and all that goes with letting go of it.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::shared::{Inner, Shared};
use super::waiters::Wish;
use crate::signal::StopToken;
use crate::state::{Cleanup, Stage};
use crate::sync::{self, Condvar, MutexGuard};
use crate::time::{Time, Timeout};
use crate::util::wake_up::WakeUp;

/// The lock, held. Dropping it wakes whoever has cause to wake, unlocks, and then does what the
/// operations left to be done outside the lock.
pub(super) struct Locked<'a, K> {
    pub shared: &'a Shared<K>,
    inner: MutexGuard<'a, Inner<K>>,
    /// Declared after `inner`, so that it is dropped after the unlock.
    after_unlock: Option<AfterUnlock<'a, K>>,
}

/// Work that runs user code or takes other locks. Dropping it does the work.
struct AfterUnlock<'a, K> {
    cleanup: Option<Cleanup<K>>,
    /// A token can stop other pools, which takes their locks and may lead back to this one.
    tokens: [Option<&'a StopToken>; 2],
}

impl<K> Drop for AfterUnlock<'_, K> {
    #[inline(never)]
    fn drop(&mut self) {
        self.tokens.into_iter().flatten().for_each(StopToken::stop);
        if let Some(cleanup) = self.cleanup.take() {
            cleanup.run();
        }
    }
}

impl<'a, K> Locked<'a, K> {
    #[inline]
    pub fn new(shared: &'a Shared<K>) -> Self {
        Self { shared, inner: shared.inner.lock(), after_unlock: None }
    }

    /// For the calls that producers and workers make in tight loops.
    #[inline]
    pub fn patiently(shared: &'a Shared<K>) -> Self {
        Self { shared, inner: sync::lock_patiently(&shared.inner), after_unlock: None }
    }

    pub fn close(&mut self, stage: Stage) {
        let now = self.shared.clock.now();
        self.state.close(stage, &now);
    }

    /// Sleeps until woken or timed out. It may return for no reason, so every caller is a loop.
    #[inline(never)]
    pub fn sleep(&mut self, wish: Wish, timeout: Timeout) {
        // Not yet listed, because a thread that is busy with user code must not be chosen to wake.
        if self.catch_up_before_sleep() {
            return;
        }
        let condvar = Arc::new(Condvar::default());
        let (list, tag) = self.waiters.list(wish);
        let serial = list.join(tag, &condvar);
        self.waiters.count += 1;
        // Once more, because the alarm for lingering depends on who sleeps.
        self.before_unlock();
        if self.waiters.list(wish).0.is_asleep(serial) {
            timeout.wait(&condvar, &mut self.inner);
        }
        self.waiters.count -= 1;
        self.waiters.list(wish).0.leave(serial);
    }

    /// Like [`sleep`](Self::sleep), until the next deadline.
    pub fn sleep_as_delay_thread(&mut self) {
        if !self.catch_up_before_sleep() {
            let alarm = self.next_deadline();
            self.alarm = Some(alarm);
            Timeout::At(alarm).wait(&self.shared.delay_thread, &mut self.inner);
            self.alarm = None;
        }
    }

    pub fn wake_delay_thread(&mut self, reason: WakeUp) {
        self.alarm = None;
        sync::notify(&self.shared.delay_thread, reason);
    }

    /// Unlocks for a moment. A thread that waits for the lock gets it before this one does again.
    pub fn let_others_in(&mut self) {
        self.before_unlock();
        self.unlock_briefly();
    }

    /// Does what an unlock would. Returns whether that took an unlock, so that things may have changed.
    fn catch_up_before_sleep(&mut self) -> bool {
        self.before_unlock();
        let has_work = self.after_unlock.is_some();
        if has_work {
            self.unlock_briefly();
        }
        has_work
    }

    fn unlock_briefly(&mut self) {
        let work = self.after_unlock.take();
        MutexGuard::unlocked_fair(&mut self.inner, || drop(work));
    }

    /// Wakes threads, and collects the work for after the unlock.
    #[inline(never)]
    fn before_unlock(&mut self) {
        let Inner { state, waiters, .. } = &mut *self.inner;
        let linger_ended = waiters.linger_ends;
        if waiters.need_a_look() {
            waiters.wake(state, &self.shared.clock.now());
        }
        let mut tokens = [None; 2];
        if state.has_news() || waiters.linger_ends != linger_ended {
            state.clear_news();
            self.announce_interruptions();
            self.correct_alarm();
            tokens = self.announce_stage();
        }
        if self.state.outbox.has_cleanup() || tokens.iter().any(Option::is_some) {
            let cleanup = self.state.outbox.take_cleanup();
            self.after_unlock = Some(AfterUnlock { cleanup, tokens });
        }
    }

    fn announce_interruptions(&mut self) {
        while let Some(run) = self.state.outbox.interrupted.pop() {
            self.shared.interruptions.fetch_add(1, Ordering::Release);
            self.waiters.wake_those_with(Wish::Stop(run), WakeUp::Interrupted);
        }
    }

    /// An alarm that is only too early is left alone, or each debounced add would cost a wake-up.
    /// One that nothing needs is cleared, so that an idle queue stays quiet.
    fn correct_alarm(&mut self) {
        let Some(alarm) = self.alarm else { return };
        let next = self.next_deadline();
        if next < alarm || (next == Time::NEVER && alarm != Time::NEVER) {
            self.wake_delay_thread(WakeUp::AlarmIsWrong);
        }
    }

    /// Returns the tokens to fire. Their flags are set now, so that no thread finds the queue closed
    /// and then its token not fired.
    fn announce_stage(&mut self) -> [Option<&'a StopToken>; 2] {
        let stage = self.state.stage();
        let announced = std::mem::replace(&mut self.announced, stage);
        let Shared { closed, halted, .. } = self.shared;
        [(closed, Stage::Closed), (halted, Stage::Halted)].map(|(token, its_stage)| {
            (announced < its_stage && its_stage <= stage).then_some(token).inspect(|t| t.set_flag())
        })
    }
}

impl<K> Drop for Locked<'_, K> {
    #[inline(always)]
    fn drop(&mut self) {
        let Inner { state, waiters, .. } = &*self.inner;
        state.debug_check();
        if waiters.need_a_look() | state.has_news() | state.outbox.has_cleanup() {
            self.before_unlock();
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
