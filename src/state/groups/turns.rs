//! Whose turn it is, among the groups that can start.

use std::collections::BTreeMap;

use super::group::{Group, GroupId, Rank};
use crate::state::store::{Link, Links, List, Slab};

impl Links for Slab<Group> {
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
    last: Option<Rank>,
    tree: BTreeMap<Rank, GroupId>,
}

impl Turns {
    pub fn first<'a>(&self, groups: &'a Slab<Group>) -> Option<&'a Group> {
        let in_line = self.line.first().map(|id| &groups[id]);
        if self.tree.is_empty() { in_line } else { self.first_with_tree(in_line, groups) }
    }

    fn first_with_tree<'a>(
        &self,
        in_line: Option<&'a Group>,
        groups: &'a Slab<Group>,
    ) -> Option<&'a Group> {
        let in_tree = self.tree.values().next().map(|&id| &groups[id]);
        in_line.into_iter().chain(in_tree).min_by_key(|group| group.rank)
    }

    /// Moves a group to `rank`, or with `None` takes it out.
    pub fn place(&mut self, groups: &mut Slab<Group>, id: GroupId, rank: Option<Rank>) {
        let group = &mut groups[id];
        let link = group.link;
        match std::mem::replace(&mut group.rank, rank) {
            Some(_) if group.is_in_line => self.line.remove(groups, id, link),
            Some(old) => _ = self.tree.remove(&old),
            None => {}
        }
        let Some(rank) = rank else { return };
        let follows = |last: Rank| rank.0 == last.0 && rank.1 > last.1;
        if self.line.first().is_none() || self.last.is_some_and(follows) {
            self.last = Some(rank);
            let link = self.line.push(groups, id);
            let group = &mut groups[id];
            (group.link, group.is_in_line) = (link, true);
        } else {
            self.tree.insert(rank, id);
            groups[id].is_in_line = false;
        }
    }
}
