//! What the queue does with the key values themselves.

use std::hash::{Hash, Hasher};
use std::iter;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use requeue::{AddError, Added, ManualClock, Queue, Task};

use crate::rig::*;

fn drain<K: Hash + Eq + Copy + Send + Sync + 'static>(queue: &Queue<K>) -> Vec<K> {
    let run = |task: Task<K>| {
        let key = *task.key();
        task.done();
        key
    };
    iter::from_fn(|| queue.try_take().ok().map(run)).collect()
}

#[test]
fn borrowed_forms_find_the_owned_key() {
    let paths = Queue::<PathBuf>::new();
    assert_eq!(paths.add_ref(Path::new("a/b")), Ok(Added::New));
    assert_eq!(paths.add("a/b/".into()), Ok(Added::Merged));
    assert!(paths.remove(Path::new("a/b")));

    let names = Queue::<Arc<str>>::default();
    assert_eq!(names.add("a".into()), Ok(Added::New));
    assert_eq!(names.add_ref("a"), Ok(Added::Merged));
    assert_eq!(names.add_ref("b"), Ok(Added::New));
    names.close();
    assert_eq!(names.add_ref("a"), Err(AddError::Closed("a".into())));
}

#[test]
fn add_ref_copies_no_key_that_is_held() {
    static COPIES: AtomicUsize = AtomicUsize::new(0);
    #[derive(Hash, PartialEq, Eq)]
    struct Counted;
    impl Clone for Counted {
        fn clone(&self) -> Self {
            COPIES.fetch_add(1, Relaxed);
            Self
        }
    }

    let queue = Queue::<Counted>::new();
    queue.add_after(Counted, HOUR).unwrap();
    assert_eq!(queue.add_ref(&Counted).unwrap(), Added::Merged);
    assert_eq!(queue.add_ref(&Counted).unwrap(), Added::Merged);
    assert_eq!(COPIES.load(Relaxed), 0);
    assert_eq!(queue.stats().ready, 1);
}

#[test]
fn the_queue_keeps_no_copy_of_a_key_that_left() {
    let queue = Queue::builder().fair_by(Arc::clone).build().unwrap();
    let key = Arc::new(7);
    for leave in [Task::done, Task::give_up] {
        queue.add_after(key.clone(), HOUR).unwrap();
        queue.add(key.clone()).unwrap();
        leave(queue.try_take().unwrap());
        assert_eq!(Arc::strong_count(&key), 1);
    }
    queue.add(key.clone()).unwrap();
    queue.remove(&key);
    assert_eq!(Arc::strong_count(&key), 1);

    queue.add(key.clone()).unwrap();
    drop(queue);
    assert_eq!(Arc::strong_count(&key), 1);
}

#[test]
fn keys_and_groups_with_one_hash_stay_apart() {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    struct Colliding(u8);
    impl Hash for Colliding {
        fn hash<H: Hasher>(&self, _: &mut H) {}
    }

    let tens = |key: &Colliding| Colliding(key.0 / 10);
    let queue = Queue::builder().fair_by(tens).build().unwrap();
    for key in [11, 12, 13, 21, 22, 12] {
        queue.add(Colliding(key)).unwrap();
    }
    assert!(queue.remove(&Colliding(13)));
    assert_eq!(drain(&queue), [11, 21, 12, 22].map(Colliding));
}

#[test]
fn keys_that_outlast_a_burst_keep_their_state_and_order() {
    const BURST: u32 = 3000;
    let plain_queue = Queue::builder();
    let fair_queue = Queue::builder().fair_by(|key: &u32| *key);
    for builder in [plain_queue, fair_queue.serve_oldest_every(u32::MAX)] {
        let clock = ManualClock::new();
        let queue = builder.manual_clock(&clock).build().unwrap();
        for key in 0..BURST {
            queue.add_after(key, HOUR).unwrap();
        }
        let [running, low, first, second, late, soon] = [1, 2, 3, 4, 5, 6].map(|n| BURST + n);
        queue.add(running).unwrap();
        let task = queue.try_take().unwrap();
        queue.add_with(low, priority(-1).retries(3)).unwrap();
        for (key, delay) in [(first, 0), (second, 0), (late, 3), (soon, 1), (running, 2)] {
            queue.add_after(key, ms(delay)).unwrap();
        }
        let mut survivors = queue.snapshot();
        survivors.retain(|info| info.key > BURST);

        assert!((0..BURST).all(|key| queue.remove(&key)));
        assert_eq!(queue.snapshot(), survivors);
        assert_eq!(queue.add(first), Ok(Added::Merged));
        task.done();
        clock.advance(ms(3));
        assert_eq!(drain(&queue), [first, second, soon, running, late, low]);
    }
}

#[test]
fn order_holds_while_the_backlog_grows_and_shrinks() {
    let queue = Queue::new();
    for size in [3000, 10] {
        let keys: Vec<u32> = (0..size).collect();
        assert!(keys.iter().all(|key| queue.add(*key) == Ok(Added::New)));
        assert_eq!(drain(&queue), keys);
    }
}

#[test]
fn keys_and_groups_are_found_by_hash_and_not_by_comparing_them_all() {
    static COMPARISONS: AtomicUsize = AtomicUsize::new(0);
    #[derive(Clone)]
    struct Counted(u32);
    impl Hash for Counted {
        fn hash<H: Hasher>(&self, hasher: &mut H) {
            self.0.hash(hasher);
        }
    }
    impl PartialEq for Counted {
        fn eq(&self, other: &Self) -> bool {
            COMPARISONS.fetch_add(1, Relaxed);
            self.0 == other.0
        }
    }
    impl Eq for Counted {}

    let queue = Queue::builder().fair_by(Counted::clone).build().unwrap();
    (0..500).for_each(|key| assert_eq!(queue.add(Counted(key)).unwrap(), Added::New));
    assert!(COMPARISONS.load(Relaxed) < 500);
}
