//! A heap of deadlines in which a key's one deadline can be found, moved and removed.

use super::by_key::ByKey;
use super::column::{Column, Id};
use crate::time::Time;

/// Four children a node make half as many levels as two, so half as many places to update.
const ARITY: u32 = 4;

/// Room for so many more deadlines is kept, so that a heap that hovers does not allocate.
const SPARE: u32 = 128;

/// From so many deadlines on, the pages are larger. A flood of timers frees its pages with no allocation
/// in between, and an allocator that then has thousands of blocks to sort takes milliseconds.
const MANY: u32 = 1 << 14;

#[derive(Clone, Copy, Default)]
pub(crate) struct Deadline {
    pub at: Time,
    /// Breaks ties: lower for a deadline that was set earlier.
    pub serial: u64,
    pub id: Id,
}

impl Deadline {
    pub fn order(&self) -> (Time, u64) {
        (self.at, self.serial)
    }
}

#[derive(Default)]
pub(crate) struct Heap {
    /// In small pages, since most heaps have few deadlines.
    nodes: Column<Deadline, 64>,
    more_nodes: Column<Deadline, 2048>,
    len: u32,
    /// Each key's index among the nodes, plus one. Zero for a key that has no deadline here.
    places: Column<u32>,
}

impl Heap {
    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn first(&self) -> Option<&Deadline> {
        (self.len > 0).then(|| self.node(0))
    }

    #[inline]
    pub fn get(&self, id: Id) -> Option<&Deadline> {
        self.index_of(id).map(|index| self.node(index))
    }

    /// Inserts a key's deadline, or replaces the one it has.
    pub fn set(&mut self, deadline: Deadline) {
        let index = self.index_of(deadline.id).unwrap_or_else(|| {
            self.len += 1;
            self.len - 1
        });
        self.sift(index, deadline);
    }

    pub fn remove(&mut self, id: Id) {
        let Some(index) = self.index_of(id) else { return };
        self.places[id] = 0;
        self.len -= 1;
        if index < self.len {
            self.sift(index, *self.node(self.len));
        }
        self.nodes.drop_pages_from(self.len + SPARE);
        self.more_nodes.drop_pages_from((self.len + SPARE).saturating_sub(MANY));
    }

    fn node(&self, index: u32) -> &Deadline {
        if index < MANY { &self.nodes[index] } else { &self.more_nodes[index - MANY] }
    }

    fn index_of(&self, id: Id) -> Option<u32> {
        self.places.value(id).checked_sub(1)
    }

    /// Moves a hole from `index` up or down to where `deadline` belongs, and fills it.
    fn sift(&mut self, mut index: u32, deadline: Deadline) {
        let order = deadline.order();
        while let Some((above, &node)) = self.parent(index).filter(|(_, node)| node.order() > order)
        {
            self.put(index, node);
            index = above;
        }
        while let Some((below, &node)) =
            self.first_child(index).filter(|(_, node)| node.order() < order)
        {
            self.put(index, node);
            index = below;
        }
        self.put(index, deadline);
    }

    fn parent(&self, index: u32) -> Option<(u32, &Deadline)> {
        let parent = index.checked_sub(1)? / ARITY;
        Some((parent, self.node(parent)))
    }

    /// The child that is due first.
    fn first_child(&self, index: u32) -> Option<(u32, &Deadline)> {
        let start = index.checked_mul(ARITY)? + 1;
        let children = start..self.len.min(start.saturating_add(ARITY));
        let nodes = children.map(|child| (child, self.node(child)));
        nodes.reduce(|first, next| if next.1.order() < first.1.order() { next } else { first })
    }

    fn put(&mut self, index: u32, deadline: Deadline) {
        match index.checked_sub(MANY) {
            None => self.nodes.set(index, deadline),
            Some(index) => self.more_nodes.set(index, deadline),
        }
        self.places.set(deadline.id, index + 1);
    }
}

impl ByKey for Heap {
    fn renumber(&mut self, from: Id, to: Id) {
        if let Some(index) = self.index_of(from) {
            self.places[from] = 0;
            self.put(index, Deadline { id: to, ..*self.node(index) });
        }
    }

    fn truncate(&mut self, end: Id) {
        self.places.truncate(end);
    }
}
