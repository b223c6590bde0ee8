//! Times the workloads of docs/performance.md beside their rivals.

mod cycle;
mod growth;
mod latency;
mod load;
mod measure;
mod pool;
mod stall;
#[path = "../support/table.rs"]
mod table;
mod tenants;
#[path = "../support/textbook.rs"]
mod textbook;
mod work;

fn main() {
    table::run(&[
        ("stall", stall::stall),
        ("controls of a large queue", stall::controls),
        ("burst", load::burst),
        ("flood", load::flood),
        ("grid", pool::grid),
        ("grid with string keys", pool::grid_of_strings),
        ("floor", pool::floor),
        ("100 groups", cycle::groups),
        ("batches", pool::batches),
        ("per group", tenants::batches_per_group),
        ("held back", cycle::held_back),
        ("cycle", cycle::cycle),
        ("string keys", pool::string_keys),
        ("snapshot", stall::snapshot),
        ("storm", pool::storm),
        ("real work", pool::real_work),
        ("watched", cycle::watched),
        ("controls", cycle::controls),
        ("timer", latency::timer),
        ("wake", latency::wake),
        ("idle", latency::idle),
        ("growth, plain", growth::plain),
        ("growth, a priority per key", growth::priorities),
        ("growth, a group per key", growth::groups),
    ]);
}
