//! The library's `sync` module, on shuttle and a simulated clock.
//!
//! Shuttle's condition variable never times out, so each sleeper here has one of its own, and
//! [`advance`] wakes exactly those whose deadline has passed. Nothing wakes without a cause, so a
//! lost wake-up shows as a deadlock.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

pub use shuttle::{thread, thread_local};

pub use self::nanos as coarse_nanos;
use crate::util::wake_up::WakeUp;

/// Shuttle runs all of a model's threads on the one real thread of its test.
#[derive(Default)]
struct World {
    now: Duration,
    sleepers: Vec<Arc<Sleeper>>,
    wake_ups: usize,
    /// The kind of wake-up that is dropped.
    muted: Option<WakeUp>,
}

std::thread_local! {
    static WORLD: RefCell<World> = RefCell::default();
}

struct Sleeper {
    /// The address of the `Condvar` that it sleeps on.
    address: usize,
    deadline: Option<Duration>,
    woken: shuttle::sync::Mutex<bool>,
    condvar: shuttle::sync::Condvar,
}

/// Begins an execution.
pub fn reset(muted: Option<WakeUp>) {
    WORLD.set(World { muted, ..World::default() });
}

pub fn nanos() -> u64 {
    now().as_nanos() as u64
}

pub fn now() -> Duration {
    WORLD.with_borrow(|world| world.now)
}

/// How often a sleeper has been woken, by a notification or a timeout.
pub fn wake_ups() -> usize {
    WORLD.with_borrow(|world| world.wake_ups)
}

/// Lets time pass.
pub fn advance(by: Duration) {
    thread::yield_now();
    let now = now() + by;
    WORLD.with_borrow_mut(|world| world.now = now);
    wake(sleepers(|sleeper| sleeper.deadline.is_some_and(|deadline| deadline <= now)));
}

/// Lets the other threads run until so many of them sleep.
pub fn until_asleep(threads: usize) {
    while sleepers(|_| true).len() < threads {
        thread::yield_now();
    }
}

fn sleepers(test: impl Fn(&Sleeper) -> bool) -> Vec<Arc<Sleeper>> {
    WORLD.with_borrow(|world| world.sleepers.iter().filter(|s| test(s)).cloned().collect())
}

fn wake(chosen: Vec<Arc<Sleeper>>) {
    let is_chosen = |sleeper: &Arc<Sleeper>| chosen.iter().any(|one| Arc::ptr_eq(one, sleeper));
    WORLD.with_borrow_mut(|world| world.sleepers.retain(|sleeper| !is_chosen(sleeper)));
    WORLD.with_borrow_mut(|world| world.wake_ups += chosen.len());
    for sleeper in chosen {
        *sleeper.woken.lock().unwrap() = true;
        sleeper.condvar.notify_one();
    }
}

#[derive(Default)]
pub struct Mutex<T>(shuttle::sync::Mutex<T>);

pub struct MutexGuard<'a, T> {
    mutex: &'a Mutex<T>,
    /// `None` while its thread sleeps.
    held: Option<shuttle::sync::MutexGuard<'a, T>>,
}

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(shuttle::sync::Mutex::new(value))
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap()
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        let held = self.0.lock().unwrap();
        MutexGuard { mutex: self, held: Some(held) }
    }
}

impl<T> MutexGuard<'_, T> {
    pub fn unlocked_fair(guard: &mut Self, meanwhile: impl FnOnce()) {
        guard.held = None;
        meanwhile();
        *guard = guard.mutex.lock();
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.held.as_ref().unwrap()
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.held.as_mut().unwrap()
    }
}

pub(crate) fn notify(condvar: &Condvar, reason: WakeUp) {
    if WORLD.with_borrow(|world| world.muted) != Some(reason) {
        wake(sleepers(|sleeper| sleeper.address == condvar.address()));
    }
}

/// It has a size, so that each has an address of its own.
#[derive(Default)]
pub struct Condvar(u8);

impl Condvar {
    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        self.sleep(guard, None);
    }

    /// Returns whether the time is up.
    pub fn wait_for<T>(&self, guard: &mut MutexGuard<'_, T>, timeout: Duration) -> bool {
        let deadline = now().saturating_add(timeout);
        if now() < deadline {
            self.sleep(guard, Some(deadline));
        }
        now() >= deadline
    }

    fn sleep<T>(&self, guard: &mut MutexGuard<'_, T>, deadline: Option<Duration>) {
        let (woken, condvar) = Default::default();
        let sleeper = Arc::new(Sleeper { address: self.address(), deadline, woken, condvar });
        WORLD.with_borrow_mut(|world| world.sleepers.push(Arc::clone(&sleeper)));
        MutexGuard::unlocked_fair(guard, || {
            drop(sleeper.condvar.wait_while(sleeper.woken.lock().unwrap(), |woken| !*woken));
        });
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}
