//! Panics in a group's `Hash`, `Eq`, `Clone` and `Drop`, and a `Drop` that calls the queue.

use std::time::Duration;

use requeue::{AddOptions, GroupLimits, Groups, ManualClock, Queue, Rate, Task, ThreadPool};

use crate::each_call::{Toured, make_calls, panic_in_each_call};
use crate::group::{Group, grouped};
use crate::key::Key;
use crate::scene::{Scene, Site, scenario};

const SECOND: Duration = Duration::from_secs(1);

/// A queue with groups and a cooldown that is driven by hand.
struct Manual {
    queue: Queue<Key>,
    groups: Groups<Group, Key>,
    scene: Scene,
    clock: ManualClock,
    task: Option<Task<Key>>,
    /// The groups that calls are given. They are the test's own, so their `Drop` is no fault.
    names: Vec<Group>,
}

/// Each is one call of the library, so it can be made again if it panics.
const CALLS: &[fn(&mut Manual)] = &[
    |it| it.add(0),
    |it| it.add(1),
    |it| it.add(10),
    |it| drop(it.queue.add_tracked(it.scene.key(11), AddOptions::new()).unwrap()),
    |it| assert_eq!(it.queue.add_all([it.scene.key(20)]).unwrap(), 1),
    |it| it.groups.pause(&it.names[1]),
    |it| it.groups.pause_for(&it.names[3], SECOND),
    |it| it.groups.pause_for(&it.names[4], Duration::ZERO),
    |it| it.groups.set_limits(&it.names[4], GroupLimits::new().weight(2)).unwrap(),
    |it| assert_eq!(it.groups.stats(&it.names[1]).ready, 2),
    |it| it.scene.discard(it.groups.snapshot()),
    Manual::take,
    |it| it.end(|task| task.postpone_group(SECOND)),
    Manual::take,
    |it| it.end(Task::done),
    |it| it.add(20),
    |it| it.groups.resume(&it.names[1]),
    |it| it.groups.set_limits(&it.names[4], GroupLimits::new()).unwrap(),
    Manual::take,
    |it| it.end(Task::give_up),
    |it| it.cancel(11),
    |it| it.clock.advance(2 * SECOND),
    Manual::take,
    |it| it.end(Task::done),
    |it| it.clock.advance(2 * SECOND),
    |it| it.queue.close(),
    Manual::take,
    |it| it.end(Task::done),
];

impl Manual {
    fn new(scene: &Scene) -> Self {
        let (clock, limits) = (ManualClock::new(), GroupLimits::new().rate(Rate::new(1, SECOND)));
        let builder = scene.builder().manual_clock(&clock).group_limits(limits).cooldown(SECOND);
        let (queue, groups) = grouped(scene, builder);
        let names = (0..5).map(|id| Group::new(id, scene)).collect();
        Self { queue, groups, scene: scene.clone(), clock, task: None, names }
    }

    /// All that a caller can see of the queue.
    fn state(&self) -> String {
        self.scene.unarmed(|| {
            let groups: Vec<_> = self.names.iter().map(|name| self.groups.stats(name)).collect();
            format!("{:?} {:?} {groups:?}", self.queue.snapshot(), self.queue.stats())
        })
    }

    fn add(&self, id: u32) {
        assert!(self.queue.add(self.scene.key(id)).is_ok());
    }

    fn cancel(&self, id: u32) {
        let key = self.scene.key(id);
        assert!(self.queue.cancel(&key));
        self.scene.discard(key);
    }

    fn take(&mut self) {
        self.task = Some(self.queue.try_take().expect("a key can start"));
    }

    fn end(&mut self, verdict: fn(Task<Key>)) {
        verdict(self.task.take().expect("a key runs"));
    }
}

impl Drop for Manual {
    fn drop(&mut self) {
        self.scene.discard(std::mem::take(&mut self.names));
    }
}

fn tour(scene: &Scene) -> Toured {
    make_calls(Manual::new(scene), CALLS, Manual::state)
}

#[test]
fn a_panic_in_any_hash_of_a_group_reaches_the_caller_and_changes_nothing() {
    panic_in_each_call(tour, Site::GroupHash, 1);
}

#[test]
fn a_panic_in_any_eq_of_a_group_reaches_the_caller_and_changes_nothing() {
    panic_in_each_call(tour, Site::GroupEq, 1);
}

#[test]
fn a_panic_in_any_clone_of_a_group_reaches_the_caller_and_changes_nothing() {
    panic_in_each_call(tour, Site::GroupClone, 1);
}

#[test]
fn a_panic_in_any_drop_of_a_group_is_caught() {
    panic_in_each_call(tour, Site::GroupDrop, 0);
}

#[test]
fn a_panic_in_any_drop_of_a_key_is_caught_with_a_cooldown_too() {
    panic_in_each_call(tour, Site::Drop, 0);
}

#[test]
fn a_groups_hash_and_drop_and_a_cooling_keys_drop_may_call_the_queue() {
    let (expected, _) = scenario(tour);
    for site in [Site::GroupHash, Site::GroupDrop, Site::Drop] {
        let states = scenario(move |scene| {
            let mut manual = Manual::new(scene);
            let (stage, groups) = (scene.clone(), manual.groups.clone());
            // This takes the lock, makes a group and forgets it again.
            scene.at(site, move || groups.pause_for(&Group::new(9, &stage), Duration::ZERO));
            let states = CALLS.iter().map(|call| {
                call(&mut manual);
                manual.state()
            });
            let states: Vec<_> = states.collect();
            assert!(scene.strikes() > 0);
            states
        });
        assert_eq!(states, expected);
    }
}

/// The groups' table grows and shrinks under these keys, which must not ask the groups for anything.
#[test]
fn a_backlog_drains_though_its_groups_have_begun_to_panic() {
    for site in [Site::GroupHash, Site::GroupEq, Site::GroupClone, Site::GroupDrop] {
        scenario(move |scene| {
            let (queue, _) = grouped(scene, scene.builder());
            (0..500).for_each(|group| scene.add(&queue, group * 10));
            scene.panic_at(site, |_| true);
            let pool = ThreadPool::builder(&queue).workers(2).spawn(scene.handler());
            assert_eq!(pool.unwrap().finish().unwrap().stats.succeeded, 500);
            assert_eq!(scene.strikes(), if site == Site::GroupDrop { 500 } else { 0 });
        });
    }
}
