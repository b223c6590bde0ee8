//! The order in which ready keys are handed out.

use std::cmp::Reverse;

use crate::script::{GroupName, Key};

/// The keys of one group at one priority, first in, first out. Never empty.
struct Line {
    priority: i32,
    group: GroupName,
    keys: Vec<Key>,
    /// How many keys it has had in its current turn.
    served: u32,
}

pub struct Ready {
    groups: u32,
    oldest_first: Vec<Key>,
    /// In the order of their turns.
    lines: Vec<Line>,
}

impl Ready {
    pub fn new(groups: u32) -> Self {
        Self { groups, oldest_first: Vec::new(), lines: Vec::new() }
    }

    pub fn oldest_first(&self) -> &[Key] {
        &self.oldest_first
    }

    pub fn has_key_of(&self, group: GroupName) -> bool {
        self.lines.iter().any(|line| line.group == group)
    }

    pub fn push(&mut self, key: Key, priority: i32) {
        self.oldest_first.push(key);
        self.join_line(key, priority);
    }

    /// Puts a key ahead of its level, and makes it the oldest.
    pub fn push_front(&mut self, key: Key, priority: i32) {
        self.oldest_first.insert(0, key);
        self.join_line(key, priority);
        let line = self.line_of(key);
        self.lines[line].keys.rotate_right(1);
    }

    /// The oldest of a group's keys that are first at their priorities.
    pub fn oldest_head(&self, group: GroupName) -> Option<Key> {
        let heads = self.lines.iter().filter(|line| line.group == group).map(|line| line.keys[0]);
        heads.min_by_key(|&key| place_of(key, &self.oldest_first))
    }

    /// Moves a key to the end of another level. It keeps its age.
    pub fn change_level(&mut self, key: Key, priority: i32) {
        self.leave_line(key);
        self.join_line(key, priority);
    }

    pub fn remove(&mut self, key: Key) {
        self.oldest_first.remove(place_of(key, &self.oldest_first));
        self.leave_line(key);
    }

    /// The key whose turn it is at the highest priority, among the groups that can start.
    pub fn next_in_turn(&self, can_start: impl Fn(GroupName) -> bool) -> Option<Key> {
        let lines = self.lines.iter().filter(|line| can_start(line.group));
        lines.min_by_key(|line| Reverse(line.priority)).map(|line| line.keys[0])
    }

    /// Removes a key, and ends its group's turn if that was the last key of it.
    ///
    /// The rules do not say whether a key that `serve_oldest_every` picks counts towards a turn.
    /// In the queue it does.
    pub fn hand_out(&mut self, key: Key, weight: u32) {
        let line = self.line_of(key);
        self.lines[line].served += 1;
        if self.lines[line].served >= weight {
            self.go_to_back(line);
        }
        self.remove(key);
    }

    /// Ends a group's turn at its highest priority, if it has had at least so many keys in it.
    ///
    /// Its place at other priorities is unspecified. The queue leaves those turns as they are.
    pub fn end_turn_after(&mut self, group: GroupName, served: u32) {
        let lines = self.lines.iter().enumerate().filter(|(_, line)| line.group == group);
        let highest = lines.max_by_key(|(_, line)| line.priority);
        if let Some((line, _)) = highest.filter(|(_, line)| line.served >= served) {
            self.go_to_back(line);
        }
    }

    fn go_to_back(&mut self, line: usize) {
        let line = self.lines.remove(line);
        self.lines.push(Line { served: 0, ..line });
    }

    fn line_of(&self, key: Key) -> usize {
        let group = key % self.groups;
        let has_key = |line: &Line| line.group == group && line.keys.contains(&key);
        self.lines.iter().position(has_key).expect("the key is ready")
    }

    fn join_line(&mut self, key: Key, priority: i32) {
        let group = key % self.groups;
        let mut lines = self.lines.iter_mut();
        match lines.find(|line| line.priority == priority && line.group == group) {
            Some(line) => line.keys.push(key),
            None => self.lines.push(Line { priority, group, keys: vec![key], served: 0 }),
        }
    }

    fn leave_line(&mut self, key: Key) {
        let line = self.line_of(key);
        let keys = &mut self.lines[line].keys;
        keys.remove(place_of(key, keys));
        if keys.is_empty() {
            self.lines.remove(line);
        }
    }
}

fn place_of(key: Key, keys: &[Key]) -> usize {
    keys.iter().position(|&other| other == key).expect("the key is ready")
}
