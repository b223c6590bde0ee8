//! First-in, first-out lists of ids, which an id can leave from the middle.

use super::column::{Column, Id};

const NONE: Id = Id::MAX;

/// The neighbours of a listed id.
#[derive(Clone, Copy, Default)]
pub(crate) struct Link {
    /// Of no meaning for the first id, so that removing that one need not visit the second.
    previous: Id,
    next: Id,
}

impl Link {
    pub fn next(self) -> Option<Id> {
        (self.next != NONE).then_some(self.next)
    }
}

/// Where the links are kept. Many lists can share one, if no id is in two of them.
pub(crate) trait Links {
    fn link(&mut self, id: Id) -> &mut Link;
}

impl Links for Column<Link> {
    #[inline]
    fn link(&mut self, id: Id) -> &mut Link {
        self.get_or_insert(id)
    }
}

/// The ends of one list.
#[derive(Clone, Copy)]
pub(crate) struct List {
    first: Id,
    /// Of no meaning while the list is empty.
    last: Id,
}

impl List {
    pub fn first(self) -> Option<Id> {
        (self.first != NONE).then_some(self.first)
    }

    #[inline(always)]
    pub fn push(&mut self, links: &mut impl Links, id: Id) {
        let previous = std::mem::replace(&mut self.last, id);
        *links.link(id) = Link { previous, next: NONE };
        if self.first == NONE {
            self.first = id;
        } else {
            links.link(previous).next = id;
        }
    }

    /// Puts an id at either end.
    #[inline(always)]
    pub fn insert(&mut self, links: &mut impl Links, id: Id, at_front: bool) {
        if !at_front {
            return self.push(links, id);
        }
        let next = std::mem::replace(&mut self.first, id);
        *links.link(id) = Link { previous: NONE, next };
        *self.before(links, next) = id;
    }

    #[inline]
    pub fn remove(&mut self, links: &mut impl Links, id: Id) {
        let Link { previous, next } = *links.link(id);
        if id == self.first {
            self.first = next;
        } else {
            links.link(previous).next = next;
            *self.before(links, next) = previous;
        }
    }

    /// After a link has moved `from` one id `to` another, points its neighbours at the new one.
    pub fn relink(&mut self, links: &mut impl Links, from: Id, to: Id) {
        let Link { previous, next } = *links.link(to);
        if from == self.first {
            self.first = to;
        } else {
            links.link(previous).next = to;
        }
        *self.before(links, next) = to;
    }

    fn before<'a>(&'a mut self, links: &'a mut impl Links, id: Id) -> &'a mut Id {
        if id == NONE { &mut self.last } else { &mut links.link(id).previous }
    }
}

impl Default for List {
    fn default() -> Self {
        Self { first: NONE, last: NONE }
    }
}
