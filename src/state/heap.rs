//! A heap of deadlines in which a key's one deadline can be found, moved and removed.

use super::Id;
use super::column::Column;
use crate::time::Time;

/// Four children a node make half as many levels as two, so half as many places to update.
const ARITY: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Deadline<T> {
    pub at: Time,
    /// Breaks ties: lower for a deadline that was set earlier.
    pub ticket: u64,
    pub id: Id,
    pub detail: T,
}

impl<T> Deadline<T> {
    pub fn order(&self) -> (Time, u64) {
        (self.at, self.ticket)
    }
}

pub(super) struct Heap<T> {
    nodes: Vec<Deadline<T>>,
    /// Each key's index in `nodes`, plus one. Zero for a key that has no deadline here.
    places: Column<u32>,
}

impl<T: Copy> Heap<T> {
    pub fn new() -> Self {
        Self { nodes: Vec::new(), places: Column::default() }
    }

    #[inline]
    pub fn first(&self) -> Option<&Deadline<T>> {
        self.nodes.first()
    }

    pub fn get(&self, id: Id) -> Option<&Deadline<T>> {
        self.index_of(id).map(|index| &self.nodes[index])
    }

    /// Inserts a key's deadline, or replaces the one it has.
    pub fn set(&mut self, deadline: Deadline<T>) {
        let index = self.index_of(deadline.id).unwrap_or_else(|| {
            self.nodes.push(deadline);
            self.nodes.len() - 1
        });
        self.sift(index, deadline);
    }

    pub fn remove(&mut self, id: Id) {
        let Some(index) = self.index_of(id) else { return };
        self.places[id] = 0;
        self.nodes.swap_remove(index);
        if let Some(&moved) = self.nodes.get(index) {
            self.sift(index, moved);
        }
    }

    pub fn renumber(&mut self, from: Id, to: Id) {
        if let Some(index) = self.index_of(from) {
            self.nodes[index].id = to;
            self.places.renumber(from, to);
        }
    }

    pub fn shrink(&mut self, len: usize) {
        self.nodes.shrink_to_fit();
        self.places.shrink(len);
    }

    fn index_of(&self, id: Id) -> Option<usize> {
        (*self.places.get(id)? as usize).checked_sub(1)
    }

    /// Moves a hole from `index` up or down to where `deadline` belongs, and fills it.
    fn sift(&mut self, mut index: usize, deadline: Deadline<T>) {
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
    fn first_child(&self, index: usize) -> Option<usize> {
        let start = index * ARITY + 1;
        (start..self.nodes.len().min(start + ARITY)).min_by_key(|&child| self.nodes[child].order())
    }

    fn put(&mut self, index: usize, deadline: Deadline<T>) {
        self.nodes[index] = deadline;
        self.places.set(deadline.id, index as u32 + 1);
    }
}

fn parent(index: usize) -> Option<usize> {
    Some(index.checked_sub(1)? / ARITY)
}
