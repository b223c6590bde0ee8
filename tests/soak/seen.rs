//! Counts of the events that chance has to bring about. A check of one that never comes proves nothing.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Half,
    GivenUpWithNoCall,
    PeriodicKeyGivenUp,
    OkAfterStop,
    RefusedKey,
    WholeDrain,
    KeysFailed,
}

const EVENTS: [Event; 7] = [
    Event::Half,
    Event::GivenUpWithNoCall,
    Event::PeriodicKeyGivenUp,
    Event::OkAfterStop,
    Event::RefusedKey,
    Event::WholeDrain,
    Event::KeysFailed,
];

static COUNTS: [AtomicU64; EVENTS.len()] = [const { AtomicU64::new(0) }; EVENTS.len()];

impl Event {
    pub fn note(self) {
        COUNTS[self as usize].fetch_add(1, Relaxed);
    }

    pub fn note_if(self, has_happened: bool) {
        if has_happened {
            self.note();
        }
    }
}

pub fn assert_all() {
    let counts = EVENTS.map(|event| (event, COUNTS[event as usize].load(Relaxed)));
    println!("seen: {counts:?}");
    assert!(counts.iter().all(|&(_, count)| count > 0), "an event never came: {counts:?}");
}
