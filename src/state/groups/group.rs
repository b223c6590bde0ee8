//! The record of one group.

use std::any::Any;
use std::cmp::Reverse;
use std::num::NonZeroU64;

use super::limits::GroupLimits;
use crate::state::ready::Lanes;
use crate::state::store::{Id, Link};
use crate::time::{Bucket, Time};

/// A group's place in the records. It stays the same for as long as the group is known.
pub(crate) type GroupId = Id;

/// What a `fair_by` function returned, with its type erased. Dropping it runs user code.
pub(crate) type StoredLabel = Box<dyn Any + Send + Sync>;

/// A `fair_by` value that is still on its caller's stack, so that a known group costs no allocation.
pub(crate) struct Label<'a> {
    pub hash: u32,
    pub value: &'a mut dyn LabelValue,
}

pub(crate) trait LabelValue {
    /// This calls user code.
    fn matches(&self, stored: &StoredLabel) -> bool;
    /// Moves the value to the heap. It is the last call.
    fn store(&mut self) -> StoredLabel;
}

/// A group's keys at one moment, from [`Groups::stats`](crate::Groups::stats).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupStats {
    /// Keys that are due, including those that a limit or a pause holds back.
    pub ready: usize,
    /// Keys waiting for a delay, a retry, the debounce or their cooldown.
    pub delayed: usize,
    /// Keys that have been handed out and have no verdict yet.
    pub running: usize,
    /// Whether the group is paused. A pause of the whole queue does not show here.
    pub paused: bool,
}

/// A place in the turns: the highest priority first, and then the lowest turn.
///
/// Turns and ages count from 1, so an optional one takes no more room.
pub(super) type Rank = (Reverse<i32>, NonZeroU64);

pub(crate) struct Group {
    pub label: StoredLabel,
    pub(super) hash: u32,
    /// How many keys it holds, how many of those run, and how many of those have their next run due.
    pub keys: u32,
    pub running: u32,
    pub reruns_due: u32,
    pub lanes: Lanes,
    pub max_running: u32,
    pub weight: u32,
    pub is_paused: bool,
    /// Whether there was no token when the time was last seen.
    pub lacks_token: bool,
    pub controls: Option<Box<Controls>>,

    // How the group stood when it was last refreshed.
    pub was_held_back: bool,
    counted: [u32; 3],
    pub(super) listed_age: Option<NonZeroU64>,
    pub(super) rank: Option<Rank>,
    /// Whether it is in the turns' line, and not in their tree.
    pub(super) is_in_line: bool,
    pub(super) link: Link,
}

/// What only a group with a pause, a rate or limits of its own needs.
#[derive(Default)]
pub(crate) struct Controls {
    pub has_own_limits: bool,
    pub bucket: Option<Bucket>,
    /// Of no meaning unless the group is paused.
    pub paused_until: Time,
    pub(super) timer: Option<Timer>,
}

#[derive(Clone, Copy)]
pub(crate) struct Timer {
    pub at: Time,
    pub urgency: Urgency,
    pub serial: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Urgency {
    /// Keys wait for it.
    Prompt,
    /// It only gives the group's memory back.
    Sweep,
}

/// Sums over the groups that a limit or a pause holds back.
#[derive(Default)]
pub(crate) struct HeldBack {
    /// Their ready keys, and how many of those are listed by age.
    pub ready: usize,
    pub listed: usize,
    /// The ready keys and due re-runs of the paused ones.
    pub paused_due: usize,
}

impl Group {
    pub(super) fn new(hash: u32, label: StoredLabel, limits: GroupLimits) -> Self {
        let bucket = limits.rate.map(Bucket::new);
        Self {
            label,
            hash,
            keys: 0,
            running: 0,
            reruns_due: 0,
            lanes: Lanes::default(),
            max_running: limits.effective_max_running(),
            weight: limits.effective_weight(),
            is_paused: false,
            lacks_token: false,
            controls: bucket.is_some().then(|| Box::new(Controls { bucket, ..Default::default() })),
            was_held_back: false,
            counted: [0; 3],
            listed_age: None,
            rank: None,
            is_in_line: false,
            link: Link::default(),
        }
    }

    pub fn controls_mut(&mut self) -> &mut Controls {
        self.controls.get_or_insert_default()
    }

    /// Whether a pause or a token may call for a look at the clock.
    pub fn depends_on_time(&self) -> bool {
        self.controls
            .as_ref()
            .is_some_and(|controls| self.is_paused || self.lacks_token || controls.timer.is_some())
    }

    pub(super) fn must_wait(&self) -> bool {
        self.is_paused || self.lacks_token || self.running >= self.max_running
    }

    /// Where it belongs in the turns, if it is not held back.
    pub(super) fn rank_of_top_lane(&self) -> Option<Rank> {
        let (priority, turn) = self.lanes.top();
        NonZeroU64::new(turn).filter(|_| self.lanes.len() > 0).map(|turn| (Reverse(priority), turn))
    }

    /// Replaces this group's share of the sums.
    pub(super) fn recount(&mut self, sums: &mut HeldBack) {
        let (ready, listed) = (self.lanes.len(), self.lanes.listed());
        let new = match (self.was_held_back, self.is_paused) {
            (false, _) => [0, 0, 0],
            (true, false) => [ready, listed, 0],
            (true, true) => [ready, listed, ready + self.reruns_due],
        };
        let old = std::mem::replace(&mut self.counted, new);
        let sums = [&mut sums.ready, &mut sums.listed, &mut sums.paused_due];
        for (n, sum) in sums.into_iter().enumerate() {
            *sum = *sum - old[n] as usize + new[n] as usize;
        }
    }
}
