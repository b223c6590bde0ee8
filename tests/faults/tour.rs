//! Two workloads that take keys down every path on which the library calls their code.

use std::error::Error;
use std::fmt;
use std::panic::resume_unwind;
use std::time::Duration;

use requeue::{AddOptions, Failure, ManualClock, Queue, Task, ThreadPool};

use crate::key::Key;
use crate::scene::{Scene, Site};

const SECOND: Duration = Duration::from_secs(1);

/// The keys that a pool's tour runs.
const POOL_KEYS: u32 = 12;

/// A queue that is driven by hand.
pub struct Manual {
    pub queue: Queue<Key>,
    scene: Scene,
    clock: ManualClock,
    task: Option<Task<Key>>,
}

pub type Call = fn(&mut Manual);

/// Each is one call of the library, so it can be made again if it panics.
pub const CALLS: &[Call] = &[
    |it| it.add(0, AddOptions::new()),
    |it| it.add(1, AddOptions::new()),
    |it| it.add(2, AddOptions::new().after(SECOND)),
    |it| it.add(3, AddOptions::new().rate_limited()),
    |it| it.add(1, AddOptions::new().priority(1)),
    |it| it.add_ref(4),
    |it| it.add_ref(4),
    |it| it.add(5, AddOptions::new().after(SECOND)),
    |it| it.add(6, AddOptions::new().priority(-1)),
    |it| it.add(7, AddOptions::new().after(Duration::MAX)),
    |it| it.add(8, AddOptions::new().after(Duration::MAX)),
    |it| it.remove(5),
    Manual::take,
    |it| it.add(1, AddOptions::new()),
    |it| it.end(Task::done),
    Manual::take,
    |it| it.end(drop),
    Manual::take,
    |it| it.end(Task::give_up),
    Manual::take,
    |it| it.end(|task| task.postpone(SECOND)),
    |it| it.clock.advance(SECOND),
    Manual::take,
    |it| it.remove(it.task.as_ref().expect("a key runs").key().id),
    |it| it.end(Task::retry),
    Manual::take,
    |it| it.end(|task| task.requeue_after(SECOND)),
    |it| it.add(6, AddOptions::new().after(SECOND).reschedule()),
    |it| it.scene.discard(it.queue.snapshot()),
    |it| it.queue.close(),
    Manual::take,
    |it| it.end(Task::done),
];

impl Manual {
    pub fn new(scene: &Scene) -> Self {
        let clock = ManualClock::new();
        let builder = scene.builder().manual_clock(&clock).fair_by(Key::group);
        Self {
            queue: builder.build().expect("the settings are valid"),
            scene: scene.clone(),
            clock,
            task: None,
        }
    }

    /// All that a caller can see of the queue.
    pub fn state(&self) -> String {
        let describe = || format!("{:?} {:?}", self.queue.snapshot(), self.queue.stats());
        self.scene.unarmed(describe)
    }

    fn add(&self, id: u32, options: AddOptions) {
        assert!(self.queue.add_with(self.scene.key(id), options).is_ok());
    }

    fn add_ref(&self, id: u32) {
        let key = self.scene.key(id);
        assert!(self.queue.add_ref(&key).is_ok());
        self.scene.discard(key);
    }

    fn remove(&self, id: u32) {
        let key = self.scene.key(id);
        assert!(self.queue.remove(&key));
        self.scene.discard(key);
    }

    fn take(&mut self) {
        self.task = Some(self.queue.try_take().expect("a key is ready"));
    }

    fn end(&mut self, verdict: fn(Task<Key>)) {
        verdict(self.task.take().expect("a key runs"));
    }
}

/// Runs a pool whose keys end in every way that is logged, and checks that each of them did.
pub fn tour_pool(scene: &Scene, queue: &Queue<Key>) {
    let stage = scene.clone();
    let handler = scene.handler_after(move |key, context| {
        let error = Touchy(stage.clone());
        match (key.id % 6, context.retries()) {
            (0, 0) => Err(error.into()),
            (1, 0) => resume_unwind(Box::new("the handler panicked")),
            (2, 0) => Err(Failure::retry_after(error, Duration::ZERO)),
            (3, retries) => {
                if retries == 1 {
                    stage.account_for(key);
                }
                Err(error.into())
            }
            (4, _) => {
                stage.account_for(key);
                Err(Failure::permanent(error))
            }
            _ => Ok(()),
        }
    });
    let pool = ThreadPool::builder(queue).workers(2).max_retries(1).allow_failures();
    let pool = pool.spawn(handler).expect("the pool starts");
    (0..POOL_KEYS).for_each(|id| scene.add(queue, id));

    let report = pool.finish().expect("nothing stops the pool");
    assert_eq!((report.unfinished.len(), report.failed.len()), (0, 4));
    let stats = report.stats;
    scene.discard(report);
    assert_eq!((stats.succeeded, stats.retried, stats.given_up), (8, 8, 4));
}

/// An error whose `Display` and `source` are sites for faults.
pub struct Touchy(pub Scene);

impl fmt::Display for Touchy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.pass(Site::Display);
        formatter.write_str("a touchy error")
    }
}

impl fmt::Debug for Touchy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Touchy")
    }
}

impl Error for Touchy {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.pass(Site::Source);
        None
    }
}
