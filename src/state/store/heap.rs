//! A heap of deadlines in which a key's one deadline can be found, moved and removed.

use super::column::{Column, Id};
use crate::time::Time;

/// Four children a node make half as many levels as two, so half as many places to update.
const ARITY: u32 = 4;

/// Room for so many more deadlines is kept, so that a heap that hovers does not allocate.
const SPARE: u32 = 128;

#[derive(Clone, Copy, Default)]
pub(crate) struct Deadline<T> {
    pub at: Time,
    /// Breaks ties: lower for a deadline that was set earlier.
    pub serial: u64,
    pub id: Id,
    pub detail: T,
}

impl<T> Deadline<T> {
    pub fn order(&self) -> (Time, u64) {
        (self.at, self.serial)
    }
}

#[derive(Default)]
pub(crate) struct Heap<T> {
    nodes: Column<Deadline<T>>,
    len: u32,
    /// Each key's index in `nodes`, plus one. Zero for a key that has no deadline here.
    places: Column<u32>,
}

impl<T: Copy + Default> Heap<T> {
    pub fn first(&self) -> Option<&Deadline<T>> {
        (self.len > 0).then(|| &self.nodes[0])
    }

    pub fn get(&self, id: Id) -> Option<&Deadline<T>> {
        self.index_of(id).map(|index| &self.nodes[index])
    }

    /// Inserts a key's deadline, or replaces the one it has.
    pub fn set(&mut self, deadline: Deadline<T>) {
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
            self.sift(index, self.nodes[self.len]);
        }
        self.nodes.truncate(self.len + SPARE);
    }

    pub fn renumber(&mut self, from: Id, to: Id) {
        if let Some(index) = self.index_of(from) {
            self.nodes[index].id = to;
            self.places.renumber(from, to);
        }
    }

    /// Gives back the memory for the keys from `end` on, which have no deadline.
    pub fn truncate(&mut self, end: Id) {
        self.places.truncate(end);
    }

    fn index_of(&self, id: Id) -> Option<u32> {
        self.places.value(id).checked_sub(1)
    }

    /// Moves a hole from `index` up or down to where `deadline` belongs, and fills it.
    fn sift(&mut self, mut index: u32, deadline: Deadline<T>) {
        let order = deadline.order();
        while let Some(parent) = parent(index).filter(|&p| self.nodes[p].order() > order) {
            self.put(index, self.nodes[parent]);
            index = parent;
        }
        while let Some(child) = self.first_child(index).filter(|&c| self.nodes[c].order() < order) {
            self.put(index, self.nodes[child]);
            index = child;
        }
        self.put(index, deadline);
    }

    /// The child that is due first.
    fn first_child(&self, index: u32) -> Option<u32> {
        let start = index.checked_mul(ARITY)? + 1;
        let children = start..self.len.min(start.saturating_add(ARITY));
        children.min_by_key(|&child| self.nodes[child].order())
    }

    fn put(&mut self, index: u32, deadline: Deadline<T>) {
        self.nodes.set(index, deadline);
        self.places.set(deadline.id, index + 1);
    }
}

fn parent(index: u32) -> Option<u32> {
    Some(index.checked_sub(1)? / ARITY)
}
