//! Exports each tenant's rows to its own endpoint. One tenant is noisy and slow, and one has a bad
//! row. Neither hurts the others: each tenant has its own batches and its own capacity, and a batch
//! that fails for good is halved until the bad row is alone.

use std::thread;
use std::time::Duration;

use requeue::{AddError, BoxError, Failed, Failure, GroupLimits, Keyed, Queue, ThreadPool};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct RowId {
    tenant: String,
    number: u32,
}

/// A row's id and its contents, which no log line shows.
type Row = Keyed<RowId, String>;

fn main() -> Result<(), BoxError> {
    env_logger::init();
    let queue = Queue::builder()
        .fair_by(|row: &Row| row.key.tenant.clone())
        .group_limits(GroupLimits::new().max_running(1).capacity(300)) // One call at a time.
        .build()?;

    let mut refused = 0;
    let report = ThreadPool::builder(&queue)
        .feed(|_| {
            for row in incoming_rows() {
                // `add` would wait for the noisy tenant, and so keep everyone else's rows waiting.
                match queue.try_add(row) {
                    Err(AddError::Full(_row)) => refused += 1,
                    added => _ = added?,
                }
            }
            Ok(())
        })
        .allow_failures() // A bad row is in the report, and is no error of the whole export.
        .batches(100)
        .per_group()
        .linger(Duration::from_secs(60)) // The end of the feed sends what is left.
        .run(|rows, _| send(rows).map_err(Failure::permanent))?;

    for Failed { key: Keyed { key: id, value }, failure, .. } in &report.failed {
        println!("gave up row {} of {}, {value:?}: {failure}", id.number, id.tenant);
    }
    let (stored, failed) = (report.stats.succeeded, report.failed.len());
    println!("{stored} stored, {refused} refused, {failed} given up");
    Ok(())
}

// The world outside.

/// Eight quiet tenants have 32 rows each, among thousands of the noisy one's.
fn incoming_rows() -> impl Iterator<Item = Row> {
    let row = |tenant: String, number| {
        let amount = if tenant == "quiet-5" && number == 13 { "thirteen" } else { "10" };
        Row::new(RowId { tenant, number }, amount.to_owned())
    };
    (0..32).flat_map(move |round| {
        let noisy = (0..100).map(move |n| row("noisy".to_owned(), round * 100 + n));
        noisy.chain((1..=8).map(move |n| row(format!("quiet-{n}"), round)))
    })
}

/// An endpoint refuses a whole call for one bad row, and does not say which.
fn send(rows: &[Row]) -> Result<(), &'static str> {
    let tenant = &rows[0].key.tenant;
    if rows.iter().any(|row| row.value.parse::<u32>().is_err()) {
        println!("{tenant} rejected {} row(s)", rows.len());
        return Err("400 Bad Request");
    }
    if tenant == "noisy" {
        thread::sleep(Duration::from_millis(200));
    }
    println!("{tenant} stored {} row(s)", rows.len());
    Ok(())
}
