//! Cooldowns, timed pauses and spent tokens outlast their keys, and are swept with no further call.

use std::hash::{Hash, Hasher};
use std::time::Duration;

use requeue::{GroupLimits, Queue, QueueBuilder, Rate};

use crate::watchdog::until;
use crate::{HOUR, KEYS, LITTLE, SPARE, leaves_under};

/// A key or a group with some bytes attached.
#[derive(Clone, PartialEq, Eq)]
struct Heavy(u32, Vec<u8>);

impl Hash for Heavy {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

/// Builds a queue that holds no key, but remembers each of these for the given time.
type Remember = fn(QueueBuilder<Heavy>, Vec<Heavy>, Duration) -> Queue<Heavy>;

fn run_each(builder: QueueBuilder<Heavy>, keys: Vec<Heavy>) -> Queue<Heavy> {
    let queue = builder.build().unwrap();
    for key in keys {
        queue.add(key).unwrap();
        queue.try_take().unwrap().done();
    }
    queue
}

fn is_swept(remember: Remember) {
    let keys = |count, bytes| (0..count).map(|n| Heavy(n, vec![0; bytes])).collect();
    leaves_under(LITTLE, Queue::<u8>::builder(), |_, meter| {
        let manual = Queue::builder().manual_clock(&meter.clock);
        let queue = remember(manual, keys(KEYS / 5, 100), HOUR);
        meter.clock.advance(HOUR - Duration::from_nanos(1));
        assert!(meter.growth() > 3 * SPARE && queue.snapshot().is_empty());
        meter.clock.advance(Duration::from_secs(1));
        meter.assert_under(SPARE);
        drop(queue);

        // On the real clock, a single key that stays is over the limit.
        let _queue = remember(Queue::builder(), keys(10, 2 * LITTLE), Duration::from_millis(20));
        until(|| meter.growth() < 2 * LITTLE);
    });
}

#[test]
fn lapsed_cooldowns_are_swept() {
    is_swept(|builder, keys, time| run_each(builder.cooldown(time), keys));
}

#[test]
fn refilled_tokens_are_swept() {
    is_swept(|builder, keys, time| {
        let limits = GroupLimits::new().rate(Rate::new(1, time));
        run_each(builder.fair_by(Heavy::clone).group_limits(limits), keys)
    });
}

#[test]
fn lapsed_pauses_are_swept() {
    is_swept(|builder, keys, time| {
        let (queue, groups) = builder.build_grouped(Heavy::clone).unwrap();
        keys.iter().for_each(|group| groups.pause_for(group, time));
        queue
    });
}

#[test]
fn keys_that_are_removed_before_any_run_leave_no_cooldown() {
    leaves_under(LITTLE, Queue::builder().cooldown(HOUR), |queue, _| {
        for key in 0..KEYS / 5 {
            queue.add(key).unwrap();
            assert!(queue.remove(&key));
        }
    });
}
