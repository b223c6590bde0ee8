//! Exports each tenant's rows to its own endpoint. One tenant is noisy and slow, and one has a bad
//! row. Neither hurts the others: see `per_group`, a group's `capacity`, and `bisect_if`.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use requeue::{AddError, BoxError, Failure, GroupLimits, Outcome, Queue, ThreadPool};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Row {
    tenant: String,
    id: u32,
}

#[derive(Default)]
struct Account {
    calls: u32,
    rows: usize,
    refused: u32,
}

fn main() -> Result<(), BoxError> {
    env_logger::init();
    let accounts = Mutex::new(BTreeMap::<String, Account>::new());
    let queue = Queue::builder()
        .fair_by(|row: &Row| row.tenant.clone())
        .group_limits(GroupLimits::new().max_running(1).capacity(300)) // One call at a time.
        .build()?;

    let report = ThreadPool::builder(&queue)
        .workers(4)
        .feed(|_| {
            for row in incoming_rows() {
                // `add` would wait for the noisy tenant, and so keep everyone else's rows waiting.
                match queue.try_add(row) {
                    Err(AddError::Full(row)) => {
                        accounts.lock().entry(row.tenant).or_default().refused += 1;
                    }
                    added => _ = added?,
                }
            }
            Ok(())
        })
        .on_finish(|run| {
            if let Outcome::GaveUp(failure) = run.outcome {
                println!("gave up row {} of {}: {failure}", run.key.id, run.key.tenant);
            }
        })
        .batches(100)
        .per_group()
        .linger(Duration::from_secs(60)) // The end of the feed sends what is left.
        .bisect_if(Failure::is_permanent)
        .run(|rows, _| {
            let sent = send(rows);
            let mut accounts = accounts.lock();
            let account = accounts.entry(rows[0].tenant.clone()).or_default();
            account.calls += 1;
            account.rows += if sent.is_ok() { rows.len() } else { 0 };
            sent.map_err(Failure::permanent)
        })?;

    for (tenant, Account { calls, rows, refused }) in accounts.into_inner() {
        println!("{tenant}: {rows} rows in {calls} call(s), {refused} refused");
    }
    println!("{} given up, {} left", report.stats.given_up, report.unfinished.len());
    Ok(())
}

// The world outside.

/// Eight quiet tenants have 32 rows each, among thousands of the noisy one's.
fn incoming_rows() -> impl Iterator<Item = Row> {
    (0..32).flat_map(|id| {
        let noisy = (0..100).map(move |n| Row { tenant: "noisy".to_owned(), id: id * 100 + n });
        noisy.chain((1..=8).map(move |n| Row { tenant: format!("quiet-{n}"), id }))
    })
}

/// An endpoint refuses a whole call for one bad row, and does not say which.
fn send(rows: &[Row]) -> Result<(), &'static str> {
    match rows[0].tenant.as_str() {
        "noisy" => thread::sleep(Duration::from_millis(200)),
        "quiet-5" if rows.iter().any(|row| row.id == 13) => return Err("400 Bad Request"),
        _ => {}
    }
    Ok(())
}
