//! A whole program: it reads rows, and writes them in batches to a database that refuses one of them.

use std::ops::Range;

use anyhow::{Context, ensure};
use requeue::{PoolError, Report, StopToken};

use crate::database::{Connection, Database};
use crate::rig::HOUR;
use crate::scene::{LONGEST_BACKOFF, Scene, failed_keys, keys_of, sorted};

const BAD: u32 = 317;

fn write(connection: &Connection, rows: &[u32]) -> anyhow::Result<()> {
    ensure!(!rows.contains(&BAD), "a value is out of range");
    connection.store(rows)
}

/// Exports the `source`. A signal comes just after the row `last` is read, if there is such a row.
fn export(
    scene: &Scene<u32>,
    database: &Database,
    source: &mut Range<u32>,
    (last, has_grace): (u32, bool),
) -> Result<Report<u32>, PoolError> {
    let signal = StopToken::new();
    let pool = scene.pool().stop_on(&signal).feed(|_| {
        for row in source {
            if row == last {
                signal.stop();
            }
            scene.add(row).context("reading the source")?;
        }
        Ok(())
    });
    let pool = if has_grace { pool.grace_period(HOUR) } else { pool };
    pool.batches(100).run_init(database.connector(), |connection, rows, ctx| {
        if ctx.should_stop() {
            return Ok(());
        }
        Ok(write(connection, rows).context("exporting")?)
    })
}

#[test]
fn an_exporter_loses_only_its_bad_row() {
    let (scene, database) = (Scene::new(), Database::default());
    let job = || export(&scene, &database, &mut (0..1000), (u32::MAX, false));

    let error = scene.drive(LONGEST_BACKOFF, job).unwrap_err();
    assert_eq!(error.to_string(), "1 key(s) failed: 317: exporting: a value is out of range");
    assert_eq!(database.rows(), Vec::from_iter((0..1000).filter(|&row| row != BAD)));
}

#[test]
fn an_exporter_loses_no_row_at_a_stop() {
    for last in [0, 99, BAD, 500, 999] {
        for has_grace in [false, true] {
            let (scene, database, mut source) = (Scene::new(), Database::default(), 0..1000);
            let report = export(&scene, &database, &mut source, (last, has_grace)).unwrap();
            assert_eq!(source.start, last + 1);
            let accounted = [database.rows(), keys_of(&report.unfinished)].concat();
            assert_eq!(sorted(accounted), Vec::from_iter(0..=last));

            // The next start goes on from there.
            let scene = Scene::new();
            for row in report.unfinished {
                scene.restore(row).unwrap();
            }
            let job = || export(&scene, &database, &mut source, (u32::MAX, false));
            scene.drive(LONGEST_BACKOFF, job).unwrap_err();
            assert_eq!(failed_keys(&scene.take_failed()), [BAD]);
            assert_eq!(database.rows(), Vec::from_iter((0..1000).filter(|&row| row != BAD)));
        }
    }
}
