//! A handler that keeps a core busy for a given time.

use std::hint::black_box;
use std::sync::LazyLock;

use crate::measure::{race, time_each};

/// So many steps of arithmetic. They touch no memory, so they disturb no contender's cache.
#[derive(Clone, Copy)]
pub struct Work(u64);

impl Work {
    pub const NONE: Self = Self(0);

    pub fn of(micros: f64) -> Self {
        const SAMPLE: u64 = 1 << 22;
        static NANOS_A_STEP: LazyLock<f64> = LazyLock::new(|| {
            race([&|| time_each(SAMPLE, || black_box(Work(SAMPLE)).on(black_box(1)))])[0].time
        });
        Self((micros * 1000.0 / *NANOS_A_STEP) as u64)
    }

    pub fn on(self, key: u64) {
        let step = |x: u64, _| (x ^ (x >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        black_box((0..self.0).fold(key, step));
    }
}
