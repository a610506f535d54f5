//! The way from a cleanup to all that it needs, directly or in turn.

use std::collections::{BTreeMap, VecDeque};

use super::needs::Need;
use crate::relations::graph::reachable;
use crate::relations::names::objects::Place;

/// A tenant can name any number of objects.
const MAX_NEEDS: usize = 512;

/// Each need has a number, and is given out once. The holder itself has 0.
pub struct Walk {
    numbers: BTreeMap<Need, usize>,
    edges: Vec<Vec<usize>>,
    waiting: VecDeque<(usize, Need)>,
}

impl Walk {
    pub fn new(holder: &Place, first: Vec<Need>) -> Self {
        let numbers = BTreeMap::from([(Need::Object(holder.clone()), 0)]);
        let mut walk = Self { numbers, edges: vec![Vec::new()], waiting: VecDeque::new() };
        walk.add(0, first);
        walk
    }

    /// The nearest need that has not been followed.
    pub fn take(&mut self) -> Option<(usize, Need)> {
        self.waiting.pop_front()
    }

    /// What that one led to.
    pub fn add(&mut self, from: usize, needs: Vec<Need>) {
        for need in needs {
            if !self.numbers.contains_key(&need) && self.numbers.len() < MAX_NEEDS {
                self.waiting.push_back((self.edges.len(), need.clone()));
                self.numbers.insert(need.clone(), self.edges.len());
                self.edges.push(Vec::new());
            }
            self.edges[from].extend(self.numbers.get(&need));
        }
    }

    /// Whether it needs the holder in turn. If it has a cleanup too, the two would hold each other.
    pub fn leads_back(&self, number: usize) -> bool {
        reachable(&self.edges, number).contains(&0)
    }
}
