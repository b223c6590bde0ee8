//! Whose turn it is, among the groups that can start.

use std::collections::BTreeMap;

use super::group::{Group, Rank};
use crate::state::key::GroupId;
use crate::state::store::{Link, Links, List, Slab};

impl Links for Slab<Group> {
    #[inline]
    fn link(&mut self, id: GroupId) -> &mut Link {
        &mut self[id].link
    }
}

/// The groups that can start, by rank.
///
/// Nearly always, a group goes from the front to the back of one priority. A list does that without
/// a search. The tree has the groups that did not fit at the end of that list.
#[derive(Default)]
pub(super) struct Turns {
    /// In the order of rank, and all of one priority.
    line: List,
    /// The rank of the last group that joined `line`.
    last: Rank,
    tree: BTreeMap<Rank, GroupId>,
}

impl Turns {
    #[inline]
    pub fn first(&self, groups: &Slab<Group>) -> Option<GroupId> {
        match (self.line.first(), self.tree.first_key_value()) {
            (Some(in_line), Some((&rank, _))) if groups[in_line].rank() < Some(rank) => {
                Some(in_line)
            }
            (_, Some((_, &in_tree))) => Some(in_tree),
            (in_line, None) => in_line,
        }
    }

    #[inline]
    pub fn insert(&mut self, groups: &mut Slab<Group>, id: GroupId, rank: Rank) {
        let (priority, turn) = self.last;
        if self.line.first().is_none() || (rank.0 == priority && rank.1 > turn) {
            self.last = rank;
            self.line.push(groups, id);
        } else {
            self.tree.insert(rank, id);
        }
    }

    #[inline]
    pub fn remove(&mut self, groups: &mut Slab<Group>, id: GroupId, rank: Rank) {
        if self.tree.remove(&rank).is_none() {
            self.line.remove(groups, id);
        }
    }
}
