//! Panics in the destructors of what the pool's closures have captured.

use requeue::{PoolErrorKind, Queue, ThreadPool};

use crate::watchdog::Watchdog;

struct Bomb;

impl Bomb {
    /// Makes a closure capture it.
    fn carry<T>(&self, value: T) -> T {
        value
    }
}

impl Drop for Bomb {
    fn drop(&mut self) {
        panic!("a captured value was dropped");
    }
}

#[test]
fn a_pool_reports_though_every_closure_panics_when_dropped() {
    let (_watchdog, queue) = (Watchdog::start(), Queue::new());
    queue.add(1).unwrap();
    let [test, hook, check, init, handler] = [(); 5].map(|()| Bomb);
    let report = ThreadPool::builder(&queue)
        .permanent_if(move |_| test.carry(false))
        .on_finish(move |_| hook.carry(()))
        .wait_for("check", move || check.carry(true))
        .feed(|_| Ok(()))
        .run_init(move |_| init.carry(Ok(Bomb)), move |_, _, _| handler.carry(Ok(())));
    assert_eq!(report.unwrap().stats.succeeded, 1);
}

#[test]
fn a_check_that_panics_and_then_panics_when_dropped_stops_the_routines() {
    let (_watchdog, queue, bomb) = (Watchdog::start(), Queue::<u32>::new(), Bomb);
    let ended = ThreadPool::builder(&queue)
        .wait_for("check", move || bomb.carry(None).expect("the check panics"))
        .routine("waiter", |stopping| {
            stopping.wait();
            Ok(())
        })
        .run(|_, _| Ok(()));
    assert_eq!(ended.unwrap_err().kind(), PoolErrorKind::Panic);
}
