//! Where a key is, and how many keys are in each place.

/// With a tag of its own, since it is tested often and has a byte to spare.
#[repr(u8)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Phase {
    /// It is about to be added, or only its cooldown remembers it.
    #[default]
    NotHeld,
    /// It has requests in the timers. An add can make it ready sooner.
    Delayed,
    /// It waits for a time that only a `reschedule` changes: a postponement, a retry under
    /// `strict_backoff`, or the end of its cooldown.
    Fixed,
    /// It is in its lane.
    Ready,
    Running(NextRun),
}

/// What has been asked for a key since its run began.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum NextRun {
    NotAsked,
    /// The key was removed, so it must not come back, whatever the verdict.
    Removed,
    /// Another run, whose requests are in the timers.
    Later,
    /// Another run, as soon as this one ends.
    Due,
}

impl Phase {
    pub fn is_held(self) -> bool {
        self != Self::NotHeld
    }

    pub fn is_running(self) -> bool {
        matches!(self, Self::Running(_))
    }

    /// Whether its next run waits for no time.
    pub fn is_due(self) -> bool {
        matches!(self, Self::Ready | Self::Running(NextRun::Due))
    }

    /// Whether its next run waits for a time.
    pub fn has_requests(self) -> bool {
        matches!(self, Self::Delayed | Self::Fixed | Self::Running(NextRun::Later))
    }
}

/// How many keys of the queue, or of one group, are in each phase.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub held: u32,
    pub ready: u32,
    pub running: u32,
    /// Ready keys, and running keys whose next run is due.
    pub due: u32,
}

impl Tally {
    #[inline]
    pub fn shift(&mut self, from: Phase, to: Phase) {
        let change = |test: fn(Phase) -> bool| i32::from(test(to)) - i32::from(test(from));
        self.held = self.held.wrapping_add_signed(change(Phase::is_held));
        self.ready = self.ready.wrapping_add_signed(change(|phase| phase == Phase::Ready));
        self.running = self.running.wrapping_add_signed(change(Phase::is_running));
        self.due = self.due.wrapping_add_signed(change(Phase::is_due));
    }

    pub fn delayed(self) -> u32 {
        self.held - self.ready - self.running
    }
}
