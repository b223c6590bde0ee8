//! Batches of one group, and `flush`.

use std::sync::Arc;
use std::time::Duration;

use requeue::{
    AddError, BatchBuilder, GroupLimits, ManualClock, PoolErrorKind, Queue, Rate, StopToken,
    ThreadPool, WaitError,
};

use crate::kit::*;

type Row = (u32, u32);

fn tenants(limits: GroupLimits, clock: &ManualClock) -> Queue<Row> {
    let builder = Queue::builder().manual_clock(clock).group_limits(limits);
    builder.fair_by(|row: &Row| row.0).build().unwrap()
}

/// Notes each call as "tenant:rows".
fn export(queue: &Queue<Row>, journal: &Journal) -> ThreadPool<Row> {
    let (pool, journal) = (ThreadPool::builder(queue).workers(4), journal.clone());
    let pool = pool.batches(100).per_group().spawn(move |rows: &[Row], _| {
        assert!(rows.iter().all(|row| row.0 == rows[0].0));
        journal.note(format!("{}:{}", rows[0].0, rows.len()));
        Ok(())
    });
    pool.unwrap()
}

fn lingering(q: &Rig, at_most: Duration) -> BatchBuilder<'static, Key> {
    solo(q).batches(3).linger(at_most)
}

/// Gives the workers a moment to take keys, and checks that they leave so many.
#[track_caller]
fn assert_left(q: &Rig, keys: usize) {
    assert_eq!(q.wait_settled_timeout(ms(10)), Err(WaitError::Timeout));
    until(|| q.stats().running == 0);
    assert_eq!(q.len(), keys);
}

#[test]
fn twenty_tenants_with_fifty_rows_each_take_twenty_calls() {
    let _watchdog = Watchdog::start();
    for limits in [GroupLimits::new(), GroupLimits::new().max_running(1)] {
        let (queue, journal) = (tenants(limits, &ManualClock::new()), Journal::default());
        queue.add_all((0..50).flat_map(|row| (10..30).map(move |tenant| (tenant, row)))).unwrap();
        assert_eq!(export(&queue, &journal).finish().unwrap().stats.succeeded, 1000);
        let expected: Vec<_> = (10..30).map(|tenant| format!("{tenant}:50")).collect();
        assert_eq!(journal.sorted(), expected.join(", "));
    }
}

#[test]
fn under_a_rate_a_tenants_rows_gather_and_go_in_one_call_for_each_token() {
    let (_watchdog, clock, journal) = (Watchdog::start(), ManualClock::new(), Journal::default());
    let queue = tenants(GroupLimits::new().rate(Rate::new(1, secs(10))), &clock);
    queue.add_all([(1, 0), (2, 0)]).unwrap();
    let _pool = export(&queue, &journal);
    for rows in [30, 40] {
        queue.wait_idle().unwrap();
        (0..rows).for_each(|row| _ = queue.add_all([(1, row), (2, row)]).unwrap());
        clock.advance(secs(10));
    }
    queue.wait_idle().unwrap();
    assert_eq!(journal.sorted(), "1:1, 1:30, 1:40, 2:1, 2:30, 2:40");
}

#[test]
fn serve_oldest_every_counts_batches_and_fills_its_own_by_age() {
    let ((q, _), journal) = (grouped(|q| q.serve_oldest_every(3)), Journal::default());
    q.put("a1 a2 a3 a4 b0");
    q.put_with("a5", priority(1));
    q.put_with("b1 b2 b3 b4 b5 b6 b7 b8 b9", priority(2));
    assert_eq!(left(solo(&q).until_idle().batches(2).per_group().run(journal.batches())), "");
    assert_eq!(journal.text(), "b1 b2, b3 b4, a1 a2, b5 b6, b7 b8, a3 a4, b9 b0, a5");
}

#[test]
fn serve_oldest_every_counts_a_batch_once_while_it_still_runs() {
    let ((q, _), journal) = (grouped(|q| q.serve_oldest_every(2)), Journal::default());
    q.put("a1");
    q.put_with("b1 b2 c1", priority(1));
    let pool = ThreadPool::builder(&q).workers(2).until_idle().batches(2).per_group();
    let ended = pool.run(|keys, _| {
        if keys[0] == "b1" {
            ["a1", "c1"].into_iter().for_each(|other| journal.wait_for(other));
        }
        journal.note(keys.join(" "));
        Ok(())
    });
    assert_eq!((left(ended), journal.text()), ("".into(), "a1, c1, b1 b2".into()));
}

#[test]
fn a_tenant_that_hangs_holds_one_worker_and_fills_only_its_own_capacity() {
    let (_watchdog, journal, release) = (Watchdog::start(), Journal::default(), StopToken::new());
    let queue = tenants(GroupLimits::new().max_running(1).capacity(20), &ManualClock::new());
    let (released, hangs) = (release.clone(), journal.clone());
    let pool = ThreadPool::builder(&queue).workers(2).batches(5).per_group();
    let pool = pool.spawn(move |rows: &[Row], _| {
        if rows[0].0 == 0 && !released.is_stopped() {
            hangs.note("hangs");
            released.wait();
        }
        Ok(())
    });
    let mut refused = 0;
    for row in 0..100 {
        refused += usize::from(queue.try_add((0, row)) == Err(AddError::Full((0, row))));
        (1..10).for_each(|tenant| _ = queue.try_add((tenant, row)).unwrap());
        until(|| queue.stats().succeeded == 9 * u64::from(row + 1));
    }
    assert_eq!((refused, queue.len(), journal.text()), (80, 20, "hangs".to_owned()));
    release.stop();
    assert_eq!(pool.unwrap().finish().unwrap().stats.succeeded, 920);
}

#[test]
fn each_group_lingers_by_itself_and_holds_up_no_other() {
    let ((q, _), journal) = (grouped(|q| q), Journal::default());
    let _pool = lingering(&q, secs(2)).per_group().spawn(journal.batches()).unwrap();
    q.put("a1");
    q.pass(secs(1));
    q.put("b1 c1 c2 b2 c3");
    journal.wait_for("c1 c2 c3");
    assert_left(&q, 3);
    assert!(q.try_take().is_err(), "a plain taker waits too");
    q.pass(secs(1));
    journal.wait_for("a1");
    assert_left(&q, 2);
    q.pass(secs(1));
    journal.wait_for("b1 b2");
}

#[test]
fn a_full_group_stops_lingering_alone_and_a_full_queue_releases_the_oldest() {
    let ((q, groups), journal) = (grouped(|q| q.capacity(4)), Journal::default());
    groups.set_limits(&'b', GroupLimits::new().capacity(2)).unwrap();
    let _pool = lingering(&q, HOUR).per_group().spawn(journal.batches()).unwrap();
    q.put("a1 b1 b2");
    journal.wait_for("b1 b2");
    assert_left(&q, 1);
    q.put("c1 a2 d1");
    journal.wait_for("a1 a2");
    assert_left(&q, 2);
}

#[test]
fn a_full_queue_releases_its_oldest_group_even_beside_a_full_batch() {
    let ((q, _), journal) = (grouped(|q| q.capacity(4)), Journal::default());
    q.put("a1 b1 b2 b3");
    let _pool = lingering(&q, HOUR).per_group().spawn(journal.batches()).unwrap();
    journal.wait_for("b1 b2 b3");
    assert_eq!(journal.text(), "a1, b1 b2 b3");
}

#[test]
fn a_flush_ends_the_lingering_of_the_keys_that_are_ready_and_of_no_later_ones() {
    for (per_group, expected) in [(false, "a1 b1"), (true, "a1, b1")] {
        let ((q, _), journal) = (grouped(|q| q), Journal::default());
        let pool = if per_group { lingering(&q, HOUR).per_group() } else { lingering(&q, HOUR) };
        let _pool = pool.spawn(journal.batches()).unwrap();
        q.put("a1 b1");
        q.add_after("c1", secs(1)).unwrap();
        q.flush();
        q.wait_settled().unwrap();
        q.put("a2");
        q.pass(secs(1));
        assert_left(&q, 2);
        assert_eq!(journal.text(), expected);
    }
}

#[test]
fn a_flush_reaches_a_rerun_unless_that_is_removed() {
    let ((q, _), journal) = (grouped(|q| q), Journal::default());
    q.put("a1 b1");
    let tasks = [(); 2].map(|()| q.take().unwrap());
    let _pool = lingering(&q, HOUR).per_group().spawn(journal.batches()).unwrap();
    q.put("a1 b1");
    q.flush();
    assert!(q.remove(&"b1"));
    q.put("b1");
    tasks.into_iter().for_each(|task| task.done());
    journal.wait_for("a1");
    assert_left(&q, 1);
}

#[test]
fn a_group_lingers_again_after_its_flushed_rerun() {
    let ((q, _), journal) = (grouped(|q| q), Journal::default());
    q.add_after("a0", HOUR).unwrap();
    let task = q.start("a1");
    let _pool = lingering(&q, HOUR).per_group().spawn(journal.batches()).unwrap();
    q.put("a1");
    q.flush();
    task.done();
    q.wait_settled().unwrap();
    q.put("a2");
    assert_left(&q, 2);
    assert_eq!(journal.text(), "a1");
}

#[test]
fn it_needs_groups_and_the_same_settings_in_every_pool_of_the_queue() {
    let nothing = |_: &[Key], _: &Batch| Ok(());
    let refused = |pool| assert_error(pool, PoolErrorKind::InvalidSetting, &["per_group"]);
    refused(lingering(&Rig::new(), HOUR).per_group().spawn(nothing));

    let (q, _) = grouped(|q| q);
    let _first = lingering(&q, HOUR).per_group().spawn(nothing).unwrap();
    refused(solo(&q).spawn(succeed));
    refused(lingering(&q, HOUR).spawn(nothing));
    refused(lingering(&q, ZERO).per_group().spawn(nothing));
    let _same = lingering(&q, HOUR).per_group().spawn(nothing).unwrap();
    assert!(!q.is_closed(), "a pool that is refused leaves the others alone");

    let (q, _) = grouped(|q| q);
    let _plain = solo(&q).spawn(succeed).unwrap();
    refused(lingering(&q, HOUR).per_group().spawn(nothing));
}

/// A scan for each batch would be 10,000,000,000 steps, which the watchdog would end.
#[test]
fn a_hundred_thousand_lingering_groups_are_not_scanned() {
    const MANY: u32 = 100_000;
    let (_watchdog, clock) = (Watchdog::start(), ManualClock::new());
    let (queue, calls) = (tenants(GroupLimits::new(), &clock), Arc::new(std::sync::Mutex::new(0)));
    let (pool, counted) = (ThreadPool::builder(&queue).workers(1), Arc::clone(&calls));
    let pool = pool.batches(2).per_group().linger(HOUR).spawn(move |_: &[Row], _| {
        *counted.lock().unwrap() += 1;
        Ok(())
    });
    queue.add_all((1..=MANY).map(|tenant| (tenant, 0))).unwrap();
    queue.add_all((0..2 * MANY).map(|row| (0, row))).unwrap();
    until(|| queue.len() == MANY as usize);
    assert_eq!(*calls.lock().unwrap(), MANY);
    assert!(pool.unwrap().shutdown_now().is_ok());
}
