//! Times the workloads of docs/performance.md beside their rivals.

mod growth;
mod latency;
mod measure;
#[path = "../support/table.rs"]
mod table;
mod textbook;
mod throughput;

fn main() {
    table::run(&[
        ("cycle", throughput::cycle),
        ("pool, 2 workers", throughput::pool_of_2),
        ("pool, 16 workers", throughput::pool_of_16),
        ("storm", throughput::storm),
        ("real work", throughput::real_work),
        ("watched", throughput::watched),
        ("controls", throughput::controls),
        ("timer", latency::timer),
        ("wake", latency::wake),
        ("idle", latency::idle),
        ("stall", latency::stall),
        ("growth, plain", growth::plain),
        ("growth, a priority per key", growth::priorities),
        ("growth, a group per key", growth::groups),
    ]);
}
