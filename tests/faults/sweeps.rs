//! The `Drop` of groups and cooling keys that the delay thread sweeps.

use std::hash::{Hash, Hasher};
use std::sync::Once;
use std::thread;
use std::time::Duration;

use crossbeam_channel::unbounded;
use requeue::{AddOptions, GroupLimits, Groups, Queue, Rate, TicketError};

use crate::group::{Group, grouped};
use crate::key::Key;
use crate::scene::{INJECTED, Scene, Site, scenario};
use crate::watchdog::until;

const MOMENT: Duration = Duration::from_millis(1);

/// More than one hold of the lock sweeps.
const MANY: u32 = 300;

fn is_delay_thread() -> bool {
    thread::current().name().is_some_and(|name| name.ends_with("-delay"))
}

fn lapsing_queue(scene: &Scene) -> (Queue<Key>, Groups<Group, Key>) {
    let limits = GroupLimits::new().rate(Rate::new(1, MOMENT));
    grouped(scene, scene.builder().cooldown(MOMENT).group_limits(limits))
}

/// Leaves so many cooling keys, and as many paused groups without keys, for the sweep.
fn leave_lapsing(scene: &Scene, (queue, groups): &(Queue<Key>, Groups<Group, Key>), count: u32) {
    for id in 1..=count {
        assert!(queue.add(scene.key(id * 10)).is_ok());
        queue.take().unwrap().done();
        groups.pause_for(&Group::new(MANY + id, scene), MOMENT);
    }
}

#[test]
fn the_delay_thread_works_on_when_every_drop_of_its_sweep_panics() {
    for site in [Site::Drop, Site::GroupDrop] {
        scenario(move |scene| {
            let (struck, strikes) = unbounded();
            scene.panic_at(site, move |_| is_delay_thread() && struck.send(()).is_ok());
            let handles = lapsing_queue(scene);
            leave_lapsing(scene, &handles, MANY);
            assert_eq!(strikes.iter().take(MANY as usize).count(), MANY as usize);
            until(|| scene.logged(INJECTED));

            assert!(handles.0.add_after(scene.key(0), MOMENT).is_ok());
            handles.0.take().unwrap().done();
        });
    }
}

#[test]
fn a_swept_value_may_add_a_delayed_key_from_its_drop() {
    for site in [Site::Drop, Site::GroupDrop] {
        scenario(move |scene| {
            let handles = lapsing_queue(scene);
            let (stage, queue, once) = (scene.clone(), handles.0.clone(), Once::new());
            let groups = handles.1.clone();
            scene.at(site, move || {
                if is_delay_thread() {
                    once.call_once(|| {
                        groups.pause_for(&Group::new(0, &stage), MOMENT);
                        assert!(queue.add_after(stage.key(0), MOMENT).is_ok());
                    });
                }
            });
            leave_lapsing(scene, &handles, 1);
            assert_eq!(handles.0.take().unwrap().key().id, 0);
        });
    }
}

#[test]
fn a_swept_value_may_close_the_queue_from_its_drop() {
    for site in [Site::Drop, Site::GroupDrop] {
        scenario(move |scene| {
            let handles = lapsing_queue(scene);
            let queue = handles.0.clone();
            scene.at(site, move || {
                if is_delay_thread() {
                    queue.close();
                }
            });
            leave_lapsing(scene, &handles, 1);
            assert!(handles.0.take().is_none());
        });
    }
}

/// The scenario waits for the delay thread to end, which cannot join itself.
#[test]
fn a_swept_group_may_hold_the_last_handle() {
    scenario(|scene| {
        let (queue, groups) = grouped(scene, scene.builder());
        let ticket = queue.add_tracked(scene.key(0), AddOptions::new()).unwrap();
        let (release, released) = unbounded::<()>();
        scene.at(Site::GroupDrop, move || {
            if is_delay_thread() {
                released.recv().expect_err("nothing is sent");
            }
        });
        let mut group = Group::new(1, scene);
        group.holds = Some(queue);
        groups.pause_for(&group, MOMENT);
        drop((group, groups));
        drop(release);
        assert!(matches!(ticket.wait(), Err(TicketError::Closed)));
    });
}

/// A key that keeps its queue alive.
#[derive(Clone)]
struct Holder {
    key: Key,
    _queue: Option<Queue<Holder>>,
}

impl PartialEq for Holder {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Holder {}

impl Hash for Holder {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.key.hash(hasher);
    }
}

#[test]
fn a_cooling_key_may_hold_the_last_handle_even_if_its_drop_panics() {
    for panics in [false, true] {
        scenario(move |scene| {
            let queue = Queue::builder().name(scene.name()).cooldown(MOMENT).build().unwrap();
            let (release, released) = unbounded::<()>();
            scene.panic_at(Site::Drop, move |_| {
                is_delay_thread() && released.recv().is_err() && panics
            });
            assert!(queue.add(Holder { key: scene.key(0), _queue: Some(queue.clone()) }).is_ok());
            queue.take().unwrap().done();
            let other = Holder { key: scene.key(1), _queue: None };
            let ticket = queue.add_tracked(other, AddOptions::new()).unwrap();
            drop(queue);
            drop(release);
            assert!(matches!(ticket.wait(), Err(TicketError::Closed)));
            scene.await_threads(0);
            assert_eq!(scene.strikes() > 0, panics);
        });
    }
}
