//! Interleaved rounds, medians and ratios. Every figure is in nanoseconds.

use std::time::Instant;

use cpu_time::ProcessTime;

use crate::table;

pub const ROUNDS: usize = 9;

/// A time, and for threaded work the CPU time of all threads, where spinning shows.
#[derive(Clone, Copy)]
pub struct Figure {
    pub time: f64,
    pub cpu: Option<f64>,
}

impl From<f64> for Figure {
    fn from(time: f64) -> Self {
        Self { time, cpu: None }
    }
}

/// Runs the contenders in turn, round after round, and returns the median figure of each.
pub fn race<F: Into<Figure>, const N: usize>(contenders: [&dyn Fn() -> F; N]) -> [Figure; N] {
    let rounds: Vec<_> = (0..ROUNDS).map(|_| contenders.map(|run| run().into())).collect();
    std::array::from_fn(|contender| {
        let figures = || rounds.iter().map(|round| round[contender]);
        let cpu: Option<Vec<f64>> = figures().map(|figure| figure.cpu).collect();
        Figure { time: median(figures().map(|figure| figure.time)), cpu: cpu.map(median) }
    })
}

pub fn median(figures: impl IntoIterator<Item = f64>) -> f64 {
    percentile(50, figures)
}

pub fn percentile(percent: usize, figures: impl IntoIterator<Item = f64>) -> f64 {
    let mut figures: Vec<f64> = figures.into_iter().collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() * percent / 100]
}

/// The time that `work` takes for each of its `keys`.
pub fn time_each(keys: u64, work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_nanos() as f64 / keys as f64
}

/// Like [`time_each`], with the CPU time.
pub fn time_threads(keys: u64, work: impl FnOnce()) -> Figure {
    let start = ProcessTime::now();
    let time = time_each(keys, work);
    Figure { time, cpu: Some(start.elapsed().as_nanos() as f64 / keys as f64) }
}

/// Prints how many times as fast as its rival `ours` is.
pub fn as_fast(name: &str, ours: Figure, (rival, theirs): (&str, Figure)) {
    compare(name, ours, (rival, theirs), &format!("{:.2}x as fast", theirs.time / ours.time));
}

/// Prints how many times as long as its rival `ours` takes.
pub fn as_long(name: &str, ours: Figure, (rival, theirs): (&str, Figure)) {
    compare(name, ours, (rival, theirs), &format!("{:.2}x as long", ours.time / theirs.time));
}

pub fn compare(name: &str, ours: Figure, (rival, theirs): (&str, Figure), result: &str) {
    table::row(name, &show(ours), &format!("{rival}: {}", show(theirs)), result);
}

/// Prints a figure that has no rival.
pub fn report(name: &str, ours: impl Into<Figure>) {
    table::row(name, &show(ours.into()), "", "");
}

fn show(figure: Figure) -> String {
    let time = |nanos: f64| match nanos {
        ..1e4 => format!("{nanos:.0} ns"),
        ..1e6 => format!("{:.1} µs", nanos / 1e3),
        _ => format!("{:.1} ms", nanos / 1e6),
    };
    let cpu = figure.cpu.map(|cpu| format!(" ({} CPU)", time(cpu)));
    time(figure.time) + &cpu.unwrap_or_default()
}
