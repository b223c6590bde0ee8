//! Adds from a pool's own threads, which a full or closed queue treats apart.

use requeue::{AddError, Added};

use crate::kit::*;

#[test]
fn a_workers_adds_are_never_full() {
    let q = Rig::with(|q| q.capacity(1));
    q.put("parent");
    let pool = solo(&q).stop_on_panic().feed(nothing_more);
    let ended = pool.run(|key, ctx| {
        if *key == "parent" {
            assert_eq!(ctx.queue().add("a"), Ok(Added::New));
            assert_eq!(q.try_add("b"), Ok(Added::New));
        }
        Ok(())
    });
    assert!(ended.unwrap().is_complete());
    assert_eq!(q.stats().succeeded, 3);
}

#[test]
fn a_routines_adds_can_be() {
    let q = Rig::with(|q| q.capacity(1));
    q.put_with("a", after(10));
    let pool = solo(&q).feed(|_| {
        assert_eq!(q.try_add("b"), Err(AddError::Full("b")));
        q.pass(ms(10));
        Ok(q.add("b").map(drop)?)
    });
    assert!(pool.run(succeed).unwrap().is_complete());
}

#[test]
fn a_worker_has_no_rights_on_another_queue() {
    let (q, other) = (Rig::new(), Rig::with(|q| q.capacity(1)));
    q.put("a");
    other.put("held");
    let pool = solo(&q).stop_on_panic().feed(nothing_more);
    let ended = pool.run(|_, _| {
        assert_eq!(other.try_add("b"), Err(AddError::Full("b")));
        other.close();
        assert_eq!(other.add("b"), Err(AddError::Closed("b")));
        Ok(())
    });
    assert!(ended.unwrap().is_complete());
}

#[test]
fn a_workers_adds_after_the_close_are_kept_and_not_run() {
    let q = Rig::new();
    q.put("parent ready");
    q.put_with("delayed", after(10));
    q.close();
    let ended = solo(&q).stop_on_panic().run(|key, _| {
        if *key == "parent" {
            let answers = ["child", "parent", "ready", "delayed"].map(|key| q.put(key));
            assert_eq!(answers, [Added::New, Added::New, Added::Merged, Added::Merged]);
            q.put_with("late", after(20).priority(1));
            q.put_with("ready", after(30).reschedule());
        }
        Ok(())
    });
    assert_eq!(left(ended), "child in 0ns, parent in 0ns, delayed in 0ns, late in 20ms priority=1");
    assert_eq!(q.stats().succeeded, 2);
}

#[test]
fn a_workers_adds_are_kept_after_close_now_too() {
    let q = Rig::new();
    q.put("parent");
    let ended = solo(&q).run(|_, ctx| {
        q.close_now();
        ctx.queue().add("child")?;
        Ok(())
    });
    assert_eq!(left(ended), "child in 0ns");
    assert_eq!(q.add("outside"), Err(AddError::Closed("outside")));
}

#[test]
fn a_workers_add_after_the_close_is_kept_without_the_debounce() {
    let q = Rig::with(|q| q.debounce(HOUR, HOUR));
    q.put("a");
    q.close();
    let report = solo(&q).run(|_, ctx| Ok(ctx.queue().add("b").map(drop)?)).unwrap();
    assert_eq!((report.unfinished[0].key, report.unfinished[0].due_in), ("b", ZERO));
}
