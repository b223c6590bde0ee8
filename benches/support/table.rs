//! Runs the workloads that the command line selects, and prints their figures as a Markdown table.

use clap::Parser;
use env_logger::Target;
use log::LevelFilter;

#[derive(Parser)]
struct Arguments {
    /// Run only the workloads whose name contains this.
    #[arg(default_value = "")]
    filter: String,
    /// Set by `cargo bench`. Without it, as under `cargo test --all-targets`, nothing runs.
    #[arg(long)]
    bench: bool,
}

pub type Workload = (&'static str, fn());

pub fn run(workloads: &[Workload]) {
    let Arguments { filter, bench } = Arguments::parse();
    // Every real program has a logger. This one formats its lines, and throws them away.
    let sink = Target::Pipe(Box::new(std::io::sink()));
    env_logger::Builder::new().filter_level(LevelFilter::Info).target(sink).init();
    let chosen: Vec<_> = workloads.iter().filter(|(name, _)| name.contains(&filter)).collect();
    if bench && !chosen.is_empty() {
        println!("| Workload | requeue | Compared with | Result |");
        println!("|---|---|---|---|");
        chosen.iter().for_each(|(_, workload)| workload());
    }
}

/// Prints one figure.
pub fn row(name: &str, ours: &str, rival: &str, result: &str) {
    println!("| {name} | {ours} | {rival} | {result} |");
}
