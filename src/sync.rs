//! Everything the queue takes from the operating system: locks, threads and the time.
//!
//! The interleaving tests compile the queue against their own version of this module, so a model
//! checker runs the code that ships.

pub(crate) use std::{thread, thread_local};

pub(crate) use parking_lot::{Condvar, Mutex, MutexGuard};

pub(crate) use self::clock::{coarse_now, now};

#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.try_lock().unwrap_or_else(|| lock_contended(mutex))
}

#[cold]
fn lock_contended<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    static P: std::sync::LazyLock<[u32; 3]> = std::sync::LazyLock::new(|| {
        ["TRIES", "SPINS", "YIELD"].map(|v| std::env::var(v).map_or(0, |v| v.parse().unwrap()))
    });
    let [tries, spins, yields] = *P;
    for _ in 0..tries {
        (0..spins).for_each(|_| std::hint::spin_loop());
        (0..yields).for_each(|_| thread::yield_now());
        if let Some(guard) = mutex.try_lock() {
            return guard;
        }
    }
    mutex.lock()
}

#[cfg(target_os = "linux")]
mod clock {
    use std::time::Duration;

    use rustix::time::{ClockId, clock_gettime};

    use crate::time::Time;

    /// The monotonic time.
    #[inline]
    pub(crate) fn now() -> Time {
        read(ClockId::Monotonic)
    }

    /// [`now`] as of the last kernel tick: a few milliseconds behind, and much cheaper.
    #[inline]
    pub(crate) fn coarse_now() -> Time {
        read(ClockId::MonotonicCoarse)
    }

    #[inline]
    fn read(clock: ClockId) -> Time {
        let time = clock_gettime(clock);
        Time::ZERO + Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
}

#[cfg(not(target_os = "linux"))]
mod clock {
    use std::sync::LazyLock;
    use std::time::Instant;

    pub(crate) use self::now as coarse_now;
    use crate::time::Time;

    /// The monotonic time.
    pub(crate) fn now() -> Time {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        Time::ZERO + ORIGIN.elapsed()
    }
}
