//! The reasons to wake a thread.

/// Why a thread is woken. The interleaving tests drop each kind in turn, to show that they notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WakeUp {
    /// A taker: a key can start.
    KeyCanStart,
    /// A lingering worker: its batch is full, or has waited long enough.
    BatchIsDue,
    /// Every taker: no key will be handed out again.
    Drained,
    /// A worker: its pool has shrunk.
    Surplus,
    /// Every worker that waits to try its `init` again: the queue has closed, or its drain is over.
    RestIsOver,
    /// A producer: there is room.
    Room,
    /// A producer: its group has room, and so has the queue.
    RoomInGroup,
    /// A producer: its key is now held, so it can merge.
    KeyIsHeld,
    /// Every producer: the queue has closed.
    Closed,
    /// Every caller of `wait_idle`, or of `wait_settled`: that holds, or never will.
    WaitIsOver,
    /// A sleeping handler: its run is interrupted.
    Interrupted,
    /// Every sleeping handler: the queue has halted.
    Halted,
    /// Everyone who waits on a ticket: it has its answer.
    Answered,
    /// The delay thread: its alarm is too late, or is not needed.
    AlarmIsWrong,
    /// The delay thread: the last handle is gone.
    Abandoned,
}
