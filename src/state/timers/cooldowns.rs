//! When each key may run again, for those whose last run ended lately.

use crate::state::store::{ByKey, Column, Id, Link, List};
use crate::time::Time;

/// All cooldowns of a queue are equally long, so they end in the order in which they began.
#[derive(Default)]
pub(crate) struct Cooldowns {
    order: List,
    links: Column<Link>,
    /// Zero for a key that has none.
    ends: Column<Time>,
}

impl Cooldowns {
    /// When a key's cooldown ends. That may be past, if it has not been swept yet.
    #[inline]
    pub fn end_of(&self, id: Id) -> Option<Time> {
        self.ends.get(id).copied().filter(|&end| end != Time::ZERO)
    }

    pub fn first(&self) -> Option<(Time, Id)> {
        self.order.first().map(|id| (self.ends[id], id))
    }

    pub fn begin(&mut self, id: Id, end: Time) {
        self.forget(id);
        self.ends.set(id, end);
        self.order.push(&mut self.links, id);
    }

    pub fn forget(&mut self, id: Id) {
        if self.ends.take(id) != Time::ZERO {
            self.order.remove(&mut self.links, id);
        }
    }
}

impl ByKey for Cooldowns {
    fn renumber(&mut self, from: Id, to: Id) {
        if self.end_of(from).is_some() {
            self.ends.renumber(from, to);
            self.links.renumber(from, to);
            self.order.relink(&mut self.links, from, to);
        }
    }

    fn truncate(&mut self, end: Id) {
        self.ends.truncate(end);
        self.links.truncate(end);
    }
}
