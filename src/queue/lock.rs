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

type Guard<'a, K> = MutexGuard<'a, Inner<K>>;

/// The lock, held. Dropping it wakes whoever has cause to wake, unlocks, and then does what the
/// operations left to be done outside the lock.
pub(super) struct Locked<'a, K> {
    pub shared: &'a Shared<K>,
    /// Taken by `drop`, which has to unlock before it is done.
    guard: Option<Guard<'a, K>>,
}

impl<'a, K> Locked<'a, K> {
    pub fn new(shared: &'a Shared<K>) -> Self {
        Self { shared, guard: Some(shared.inner.lock()) }
    }

    fn let_go(&mut self) {
        let Some(guard) = self.guard.take() else { return };
        let Inner { state, waiters, .. } = &*guard;
        state.debug_check();
        if state.has_news() || state.outbox.has_cleanup() || waiters.need_a_look(state) {
            wake_and_unlock(self.shared, guard);
        }
    }

    pub fn close(&mut self, stage: Stage) {
        let now = self.shared.clock.now();
        self.state.close(stage, &now);
    }

    /// Sleeps until woken or timed out. It may return for no reason, so every caller is a loop.
    pub fn sleep(&mut self, wish: Wish, timeout: Timeout) {
        let (shared, guard) = (self.shared, self.guard.as_mut().expect("it is held"));
        // Not yet listed, because a thread that is busy with user code must not be chosen to wake.
        if catch_up_before_sleep(shared, guard) {
            return;
        }
        let condvar = Arc::new(Condvar::default());
        let serial = guard.waiters.join(wish, &condvar);
        // Once more, because the alarm for lingering depends on who sleeps.
        wake(shared, guard);
        if guard.waiters.is_asleep(wish, serial) {
            timeout.wait(&condvar, guard);
        }
        guard.waiters.leave(wish, serial);
    }

    /// Like [`sleep`](Self::sleep), until the next deadline.
    pub fn sleep_as_delay_thread(&mut self) {
        let (shared, guard) = (self.shared, self.guard.as_mut().expect("it is held"));
        if !catch_up_before_sleep(shared, guard) {
            let alarm = guard.next_deadline();
            guard.alarm = Some(alarm);
            Timeout::At(alarm).wait(&shared.delay_thread, guard);
            guard.alarm = None;
        }
    }

    /// Unlocks for a moment. A thread that sleeps on the lock gets it before this one does again.
    pub fn let_others_in(&mut self) {
        let guard = self.guard.as_mut().expect("it is held");
        let work = before_unlock(self.shared, guard);
        MutexGuard::unlocked_fair(guard, || work.into_iter().for_each(AfterUnlock::run));
    }
}

impl<K> Drop for Locked<'_, K> {
    fn drop(&mut self) {
        self.let_go();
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
        self.guard.as_mut().expect("it is held")
    }
}

fn wake_and_unlock<K>(shared: &Shared<K>, mut guard: Guard<'_, K>) {
    let work = before_unlock(shared, &mut guard);
    drop(guard);
    if let Some(work) = work {
        work.run();
    }
}

/// Does what an unlock would. Returns whether that took an unlock, so that things may have changed.
fn catch_up_before_sleep<K>(shared: &Shared<K>, guard: &mut Guard<'_, K>) -> bool {
    let work = before_unlock(shared, guard);
    work.map(|work| MutexGuard::unlocked_fair(guard, || work.run())).is_some()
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
            cleanup.run();
        }
    }
}

/// Wakes threads, and collects the work for after the unlock.
fn before_unlock<'a, K>(shared: &'a Shared<K>, inner: &mut Inner<K>) -> Option<AfterUnlock<'a, K>> {
    wake(shared, inner);
    if inner.announced == inner.state.stage() && !inner.state.outbox.has_cleanup() {
        return None;
    }
    let tokens = announce_stage(shared, inner);
    Some(AfterUnlock { tokens, cleanup: inner.state.outbox.take_cleanup() })
}

fn wake<K>(shared: &Shared<K>, inner: &mut Inner<K>) {
    let Inner { state, waiters, .. } = inner;
    let has_linger_changed = waiters.need_a_look(state) && waiters.wake(state, &shared.clock);
    if state.has_news() || has_linger_changed {
        state.clear_news();
        announce_interruptions(shared, inner);
        correct_alarm(shared, inner);
    }
}

fn announce_interruptions<K>(shared: &Shared<K>, inner: &mut Inner<K>) {
    while let Some(run) = inner.state.outbox.interrupted.pop() {
        shared.interruptions.store(inner.state.interruptions(), Ordering::Release);
        inner.waiters.wake_those_with(Wish::Stop(run), WakeUp::Interrupted);
    }
}

/// An alarm that is only too early is left alone, or each debounced add would cost a wake-up.
/// One that nothing needs is cleared, so that an idle queue stays quiet.
fn correct_alarm<K>(shared: &Shared<K>, inner: &mut Inner<K>) {
    let Some(alarm) = inner.alarm else { return };
    let next = inner.next_deadline();
    if next < alarm || (next == Time::NEVER && alarm != Time::NEVER) {
        inner.alarm = None;
        sync::notify(&shared.delay_thread, WakeUp::AlarmIsWrong);
    }
}

/// Returns the tokens to fire. Their flags are set now, so that no thread finds the queue closed and
/// then its token not fired.
fn announce_stage<'a, K>(
    shared: &'a Shared<K>,
    inner: &mut Inner<K>,
) -> [Option<&'a StopToken>; 2] {
    let stage = inner.state.stage();
    let announced = std::mem::replace(&mut inner.announced, stage);
    [(&shared.closed, Stage::Closed), (&shared.halted, Stage::Halted)].map(|(token, its_stage)| {
        (announced < its_stage && its_stage <= stage).then_some(token).inspect(|t| t.set_flag())
    })
}
