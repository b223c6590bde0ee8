//! How long one key waits, and whether anything stirs when none does.

use std::time::{Duration, Instant};
use std::{fs, thread};

use parking_lot::{Condvar, Mutex};
use requeue::{Queue, ThreadPool};

use crate::measure::{ROUNDS, as_long, median, percentile, race};
use crate::table;

fn nanos_since(moment: Instant) -> f64 {
    moment.elapsed().as_nanos() as f64
}

pub fn timer() {
    // The first is far enough off that all can be added before it.
    let deadlines = || -> Vec<Instant> {
        let first = Instant::now() + Duration::from_millis(50);
        (0..20_000).map(|_| first + Duration::from_secs(2).mul_f64(fastrand::f64())).collect()
    };
    let ours = || {
        let (queue, deadlines) = (Queue::new(), deadlines());
        for (key, deadline) in (0..).zip(&deadlines) {
            queue.add_after(key, *deadline - Instant::now()).unwrap();
        }
        Vec::from_iter(deadlines.iter().map(|_| {
            let task = queue.take().unwrap();
            let deadline: Instant = deadlines[*task.key()];
            let late = Instant::now().checked_duration_since(deadline).expect("never early");
            task.done();
            late.as_nanos() as f64
        }))
    };
    let bare = || {
        let (lock, never_rung, mut deadlines) = (Mutex::new(()), Condvar::new(), deadlines());
        deadlines.sort();
        Vec::from_iter(deadlines.into_iter().map(|deadline| {
            while Instant::now() < deadline {
                never_rung.wait_until(&mut lock.lock(), deadline);
            }
            nanos_since(deadline)
        }))
    };
    let rounds = [(); ROUNDS].map(|()| [ours(), bare()]);
    for (name, percent) in [("timer", 50), ("timer, 99th percentile", 99)] {
        let [ours, bare] = [0, 1].map(|contender| {
            median(rounds.iter().map(|round| percentile(percent, round[contender].clone()))).into()
        });
        as_long(name, ours, ("timed wait", bare));
    }
}

pub fn wake() {
    const ADDS: usize = 400;
    static WAITS: Mutex<Vec<f64>> = Mutex::new(Vec::new());
    let record = |sent: Instant| {
        let wait = nanos_since(sent);
        WAITS.lock().push(wait);
    };
    let every_millisecond = |send: &dyn Fn(Instant)| {
        for _ in 0..ADDS {
            thread::sleep(Duration::from_millis(1));
            send(Instant::now());
        }
    };
    let median_wait = || {
        let waits = std::mem::take(&mut *WAITS.lock());
        assert_eq!(waits.len(), ADDS);
        median(waits)
    };
    let ours = || {
        let queue = Queue::new();
        let handler = move |sent: &Instant, _: &_| {
            record(*sent);
            Ok(())
        };
        let pool = ThreadPool::builder(&queue).workers(1).spawn(handler).unwrap();
        every_millisecond(&|now| _ = queue.add(now).unwrap());
        assert!(pool.finish().unwrap().is_complete());
        median_wait()
    };
    let channel = || {
        let (sender, receiver) = crossbeam_channel::unbounded();
        let worker = thread::spawn(move || receiver.iter().for_each(record));
        every_millisecond(&|now| sender.send(now).unwrap());
        drop(sender);
        worker.join().unwrap();
        median_wait()
    };
    let [ours, channel] = race([&ours, &channel]);
    as_long("wake", ours, ("channel", channel));
}

pub fn idle() {
    if !cfg!(target_os = "linux") {
        return table::row("idle", "needs Linux's /proc", "", "");
    }
    let queue = Queue::builder().name("idle").build().unwrap();
    let _pool = ThreadPool::builder(&queue).workers(8).spawn(|_: &u64, _| Ok(())).unwrap();
    queue.add_after(0, Duration::from_secs(3600)).unwrap();
    thread::sleep(Duration::from_millis(200));
    let before = context_switches();
    thread::sleep(Duration::from_secs(3));
    let wake_ups = context_switches() - before;
    table::row("idle", &format!("{wake_ups} wake-ups"), "", "");
}

/// Of the idle pool's threads: eight workers, the supervisor and the delay thread.
fn context_switches() -> u64 {
    let threads = fs::read_dir("/proc/self/task").unwrap();
    let statuses: Vec<String> = threads
        .filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("status")).ok())
        .filter(|status| status.starts_with("Name:\tidle-"))
        .collect();
    assert_eq!(statuses.len(), 10);
    let lines = statuses.iter().flat_map(|status| status.lines());
    let counts = lines.filter_map(|line| line.split_once("_ctxt_switches:"));
    counts.map(|(_, count)| count.trim().parse::<u64>().unwrap()).sum()
}
