//! Threads that the system refuses, and numbers of workers that the library does.

use std::error::Error;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::{env, fs, io, thread};

use requeue::{PoolBuilder, PoolError, PoolErrorKind, Queue, ThreadPool};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::key::Key;
use crate::scene::{Scene, scenario};
use crate::stack::REFUSED_STACK;

/// So large that it dwarfs everything else that a thread maps.
const STACK: usize = 256 << 20;

/// The stack of the delay thread and of a pool's own, in a test's own process.
const DEFAULT_STACK: usize = 16 << 20;

/// The threads of a queue with a spawned pool, apart from its workers.
const DELAY_AND_POOL: usize = 2;

/// Checks that both ways of starting fail cleanly, and returns their errors.
fn refused_start(
    scene: &Scene,
    configure: fn(PoolBuilder<'static, Key>) -> PoolBuilder<'static, Key>,
) -> [PoolError; 2] {
    let queue = scene.queue(3);
    let user_code_ran = Arc::new(AtomicBool::new(false));
    let builder = || {
        let (in_routine, in_check) = (user_code_ran.clone(), user_code_ran.clone());
        configure(ThreadPool::builder(&queue))
            .routine("watch", move |_| {
                in_routine.store(true, SeqCst);
                Ok(())
            })
            .wait_for("cache", move || {
                in_check.store(true, SeqCst);
                true
            })
    };
    let errors = [
        builder().spawn(scene.handler()).unwrap_err(),
        builder().run(scene.handler()).unwrap_err(),
    ];
    scene.await_threads(1);
    assert!(!user_code_ran.load(SeqCst));
    assert_eq!(queue.stats().started, 0);

    // The queue is still open, and serves another pool.
    scene.add(&queue, 3);
    let pool = ThreadPool::builder(&queue).workers(1);
    let report = pool.spawn(scene.handler()).unwrap().finish().unwrap();
    assert_eq!(report.stats.succeeded, 4);
    errors
}

/// Checks that the pool has exactly two workers, and that both still work.
fn finish_with_two_workers(scene: &Scene, pool: ThreadPool<Key>) {
    scene.await_threads(DELAY_AND_POOL + 2);
    (0..2).for_each(|id| scene.add(pool.queue(), id));
    assert!(pool.finish().unwrap().is_complete());
}

/// A pool whose runs end only in pairs.
fn pairing_pool(scene: &Scene, queue: &Queue<Key>, workers: usize) -> ThreadPool<Key> {
    let pair = Barrier::new(2);
    let handler = scene.handler_after(move |_, _| {
        pair.wait();
        Ok(())
    });
    let pool = ThreadPool::builder(queue).workers(workers);
    pool.stack_size(STACK).spawn(handler).unwrap()
}

/// Runs the calling test again in a process of its own, where it may lower a limit.
fn in_own_process(play: fn(&Scene)) {
    const MARK: &str = "REQUEUE_FAULTS_OWN_PROCESS";
    if env::var_os(MARK).is_some() {
        return scenario(play);
    }
    let test = thread::current().name().map(str::to_owned);
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", &test.expect("a test's thread has its name")])
        .env(MARK, "1")
        // Otherwise glibc reserves 64 MiB of address space for each new thread's heap.
        .env("MALLOC_ARENA_MAX", "1")
        .env("RUST_MIN_STACK", DEFAULT_STACK.to_string())
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(printed.contains("ok. 1 passed"), "{printed}{complaints}");
}

/// Leaves this process the address space for so many more large stacks.
fn leave_room_for(stacks: usize) {
    leave_bytes(stacks * STACK + STACK / 2);
}

fn leave_bytes(bytes: usize) {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let size = status.lines().find_map(|line| line.strip_prefix("VmSize:"));
    let kib: usize = size.unwrap().trim_end_matches("kB").trim().parse().unwrap();
    let limit = Rlimit { current: Some((kib * 1024 + bytes) as u64), ..getrlimit(Resource::As) };
    setrlimit(Resource::As, limit).unwrap();
}

fn assert_names_workers(error: &PoolError) {
    assert_eq!(error.kind(), PoolErrorKind::InvalidSetting);
    assert!(error.to_string().contains("workers"), "{error}");
}

#[test]
fn a_refused_first_thread_leaves_the_queue_untouched() {
    scenario(|scene| {
        for error in refused_start(scene, |pool| pool.stack_size(REFUSED_STACK)) {
            assert_eq!(error.kind(), PoolErrorKind::Spawn);
        }
    });
}

#[test]
fn a_refused_delay_thread_or_pool_thread_is_an_error() {
    in_own_process(|scene| {
        let queue = scene.queue(3);
        leave_bytes(DEFAULT_STACK / 2);
        let error = scene.builder().build().unwrap_err();
        assert!(error.to_string().contains("thread"), "{error}");

        let error = ThreadPool::builder(&queue).spawn(scene.handler()).unwrap_err();
        assert_eq!(error.kind(), PoolErrorKind::Spawn);
        assert!(!queue.is_closed());
        assert_eq!(scene.account_for_held(&queue), [0, 1, 2]);
    });
}

#[test]
fn the_error_for_a_refused_delay_thread_has_the_systems_error_as_its_source() {
    in_own_process(|scene| {
        leave_bytes(DEFAULT_STACK / 2);
        let error = scene.builder().build().unwrap_err();
        let source = error.source().and_then(|source| source.downcast_ref::<io::Error>());
        assert!(source.is_some_and(|source| source.raw_os_error().is_some()), "{error:?}");
    });
}

#[test]
fn a_refused_later_thread_ends_those_that_had_started() {
    in_own_process(|scene| {
        leave_room_for(3);
        for error in refused_start(scene, |pool| pool.workers(8).stack_size(STACK)) {
            assert_eq!(error.kind(), PoolErrorKind::Spawn);
        }
    });
}

#[test]
fn a_thread_refused_while_growing_changes_nothing() {
    in_own_process(|scene| {
        let pool = pairing_pool(scene, &scene.queue(0), 2);
        leave_room_for(2);
        let error = pool.set_workers(8).unwrap_err();
        assert_eq!(error.kind(), PoolErrorKind::Spawn);
        finish_with_two_workers(scene, pool);
    });
}

#[test]
fn a_pool_can_still_grow_after_a_refusal() {
    in_own_process(|scene| {
        let pool = pairing_pool(scene, &scene.queue(0), 1);
        leave_room_for(2);
        let error = pool.set_workers(8).unwrap_err();
        assert_eq!(error.kind(), PoolErrorKind::Spawn);
        pool.set_workers(2).unwrap();
        finish_with_two_workers(scene, pool);
    });
}

#[test]
fn starting_with_absurdly_many_workers_is_a_clear_error() {
    scenario(|scene| {
        let errors = refused_start(scene, |pool| pool.workers(usize::MAX));
        errors.iter().for_each(assert_names_workers);
    });
}

#[test]
fn growing_to_absurdly_many_workers_is_a_clear_error() {
    scenario(|scene| {
        let pool = pairing_pool(scene, &scene.queue(0), 2);
        assert_names_workers(&pool.set_workers(usize::MAX).unwrap_err());
        finish_with_two_workers(scene, pool);
    });
}
