//! A key that carries a value.

use requeue::{Failure, KeyInfo, Keyed, PoolError, Queue, Report};

use crate::rig::{HOUR, ms, plain};
use crate::scene::{LONGEST_BACKOFF, Notes, Scene, crash, sorted};

type Row = Keyed<u32, String>;

fn row(id: u32) -> Row {
    Keyed::new(id, format!("secret {id}"))
}

fn values<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Vec<String> {
    sorted(rows.into_iter().map(|row| row.value.clone()).collect())
}

fn secrets(ids: impl IntoIterator<Item = u32>) -> Vec<String> {
    sorted(ids.into_iter().map(|id| row(id).value).collect())
}

#[test]
fn the_newest_value_runs_whether_the_key_was_ready_running_or_waiting_for_a_retry() {
    let (scene, (note, seen)) = (Scene::new(), Notes::pair());
    scene.add_all([1, 2, 3].map(|value| Keyed::new("a", value))).unwrap();
    let pool = scene.pool().spawn(move |row, ctx| {
        note.push(row.value);
        if row.value == 3 {
            ctx.queue().add_all([4, 5].map(|value| Keyed::new("a", value)))?;
        }
        if row.value < 6 { Err("down".into()) } else { Ok(()) }
    });
    let _pool = pool.unwrap();
    scene.pass(ms(5));
    scene.add(Keyed::new("a", 6)).unwrap();
    scene.pass_all_retries();

    assert_eq!(seen.all(), [3, 5, 6]);
}

#[test]
fn a_restored_value_and_add_ref_replace_nothing() {
    let scene = Scene::new();
    scene.add(Keyed::new("a", "new")).unwrap();
    scene.restore(KeyInfo::new(Keyed::new("a", "saved"))).unwrap();
    scene.add_ref(&Keyed::new("a", "borrowed")).unwrap();

    assert_eq!(scene.try_take().unwrap().key().value, "new");
}

#[test]
fn a_key_stays_in_its_group_when_a_new_value_names_another() {
    let builder = Queue::builder();
    let (queue, tenants) = builder.build_grouped(|row: &Keyed<u32, char>| row.value).unwrap();
    queue.add_all([Keyed::new(7, 'a'), Keyed::new(7, 'b')]).unwrap();

    assert_eq!((tenants.stats(&'a').ready, tenants.stats(&'b').ready), (1, 0));
    assert_eq!(queue.try_take().unwrap().key().value, 'b');
}

/// Runs rows 0 to 7 in one batch, which row 5 spoils, until their retries are used up. Row 8 is delayed, and row 9
/// is refused. Returns the report, and the values that were written.
fn export() -> (Report<Row>, Vec<String>) {
    let (scene, (note, written)) = (Scene::new(), Notes::pair());
    scene.add_all((0..8).map(row)).unwrap();
    scene.add_after(row(8), 24 * HOUR).unwrap();
    let queue = scene.queue.clone();
    let pool = scene.pool().routine("reader", move |stopping| {
        stopping.wait();
        Ok(queue.add(row(9)).map(drop)?)
    });
    let pool = pool.batches(8).spawn(move |rows, _| {
        if rows.contains(&row(5)) {
            return Err("refused".into());
        }
        note.push(values(rows));
        Ok(())
    });
    scene.pass_until(20 * LONGEST_BACKOFF, LONGEST_BACKOFF);
    (pool.unwrap().shutdown_now().unwrap(), sorted(written.all().concat()))
}

#[test]
fn a_value_survives_retries_halving_a_refusal_and_the_failed_list() {
    let (report, written) = export();

    assert_eq!((written, report.stats.retried), (secrets([0, 1, 2, 3, 4, 6, 7]), 8 * 15));
    assert_eq!(values(report.failed.iter().map(|failed| &failed.key)), secrets([5]));
    assert_eq!(values(report.unfinished.iter().map(|info| &info.key)), secrets([8, 9]));
}

#[cfg(feature = "serde")]
#[test]
fn a_value_survives_a_report_that_is_saved_as_json_and_restored() {
    let Report { mut unfinished, failed, .. } = export().0;
    unfinished.extend(failed.into_iter().map(|failed| KeyInfo::new(failed.key)));
    let json = serde_json::to_string(&unfinished).unwrap();

    let (scene, (note, written)) = (Scene::<Row>::new(), Notes::pair());
    for info in serde_json::from_str::<Vec<_>>(&json).unwrap() {
        scene.restore(info).unwrap();
    }
    let pool = scene.pool().spawn(move |row, _| {
        note.push(row.value.clone());
        Ok(())
    });
    let _pool = pool.unwrap();
    scene.pass(24 * HOUR);
    assert_eq!(sorted(written.all()), secrets([5, 8, 9]));
}

#[test]
fn a_refused_add_hands_the_value_back() {
    let scene = Scene::with(|queue| queue.capacity(1));
    scene.add(row(0)).unwrap();
    let full = scene.try_add(row(1)).unwrap_err().into_key();
    scene.close();
    let closed = scene.add_all([row(2)]).unwrap_err().into_key();

    assert_eq!(values([&full, &closed]), secrets([1, 2]));
}

#[test]
fn no_error_and_no_report_shows_a_value() {
    let (failing, panicking) = (Scene::new(), Scene::new());
    let ticket = failing.add_tracked(row(4711), plain()).unwrap();
    panicking.add(row(4711)).unwrap();
    let errors: [PoolError; 2] = [
        failing.pool().until_idle().run(|_, _| Err(Failure::permanent("refused"))).unwrap_err(),
        panicking.pool().stop_on_panic().run(|_, _| crash()).unwrap_err(),
    ];
    assert!(errors.iter().all(|error| error.to_string().contains("4711")), "{errors:?}");

    let [keys_failed, panic] = errors.map(anyhow::Error::from);
    let others = [ticket.wait().unwrap_err().into(), failing.add(row(1)).unwrap_err().into()];
    let mut shown = format!("{:?} {:?} {:?}", export().0, failing.take_failed(), panicking.queue);
    for error in [keys_failed, panic].into_iter().chain(others) {
        shown.extend(error.chain().map(|cause| format!(" {cause} {cause:?}")));
    }
    assert!(!shown.contains("secret"), "{shown}");
}
