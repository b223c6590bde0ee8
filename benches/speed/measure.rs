//! Interleaved rounds, medians and ratios. Every figure is in nanoseconds.

use std::time::Instant;

use crate::table;

pub const ROUNDS: usize = 9;

/// Runs the contenders in turn, round after round, and returns the median figure of each.
pub fn race<const N: usize>(contenders: [&dyn Fn() -> f64; N]) -> [f64; N] {
    let rounds: Vec<[f64; N]> = (0..ROUNDS).map(|_| contenders.map(|run| run())).collect();
    std::array::from_fn(|contender| median(rounds.iter().map(|round| round[contender])))
}

pub fn median(figures: impl IntoIterator<Item = f64>) -> f64 {
    let mut figures: Vec<f64> = figures.into_iter().collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// The time that `work` takes for each of its `keys`.
pub fn time_each(keys: u64, work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_nanos() as f64 / keys as f64
}

/// Prints how many times as fast as its rival `ours` is.
pub fn as_fast(name: &str, ours: f64, (rival, theirs): (&str, f64), at_least: Option<f64>) {
    let ratio = theirs / ours;
    let target = at_least.map(|least| (format!("≥ {least}x"), ratio >= least));
    compare(name, ours, (rival, theirs), &format!("{ratio:.2}x as fast"), target);
}

/// Prints how many times as long as its rival `ours` takes.
pub fn as_long(name: &str, ours: f64, (rival, theirs): (&str, f64), at_most: Option<f64>) {
    let ratio = ours / theirs;
    let target = at_most.map(|most| (format!("≤ {most}x"), ratio <= most));
    compare(name, ours, (rival, theirs), &format!("{ratio:.2}x as long"), target);
}

pub fn compare(
    name: &str,
    ours: f64,
    (rival, theirs): (&str, f64),
    result: &str,
    target: Option<(String, bool)>,
) {
    table::row(name, &show(ours), &format!("{rival}: {}", show(theirs)), result, target);
}

pub fn show(nanos: f64) -> String {
    match nanos {
        ..1e4 => format!("{nanos:.0} ns"),
        ..1e6 => format!("{:.1} µs", nanos / 1e3),
        _ => format!("{:.1} ms", nanos / 1e6),
    }
}
