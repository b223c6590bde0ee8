//! The real time.

/// The monotonic time, in nanoseconds.
pub(crate) fn nanos() -> u64 {
    read(false)
}

/// [`nanos`], or on Linux its value at the last kernel tick: a few milliseconds behind, and much
/// cheaper to read.
#[inline]
pub(crate) fn coarse_nanos() -> u64 {
    read(true)
}

#[cfg(target_os = "linux")]
#[inline]
fn read(coarse: bool) -> u64 {
    use rustix::time::{ClockId, clock_gettime};

    let time = clock_gettime(if coarse { ClockId::MonotonicCoarse } else { ClockId::Monotonic });
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[cfg(not(target_os = "linux"))]
#[inline]
fn read(_coarse: bool) -> u64 {
    use std::sync::LazyLock;
    use std::time::Instant;

    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed().as_nanos() as u64
}
