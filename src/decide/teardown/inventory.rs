//! What one look at a namespace found.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::api::keys;
use crate::api::meta::{GroupKind, Meta};
use crate::api::teardown::ObjectRef;
use crate::decide::resource::Resource;
use crate::decide::text;

#[derive(Clone, Debug)]
pub struct Item {
    pub resource: Arc<Resource>,
    pub meta: Meta,
    /// The whole object where a decision needs it, and else null. Always null for a Secret.
    pub body: Value,
}

impl Item {
    pub fn kind(&self) -> &GroupKind {
        &self.resource.kind
    }

    /// Whether a Crossplane `Usage` protects it. Its DELETE is refused until that is gone.
    pub fn is_in_use(&self) -> bool {
        self.meta.labels.contains_key(keys::CROSSPLANE_IN_USE)
    }

    /// An aggregated API may ignore `dryRun` and really delete. Crossplane records even a dry run, and replays it later.
    pub fn allows_dry_run(&self, aggregated_apis: &HashSet<String>) -> bool {
        !self.is_in_use() && !aggregated_apis.contains(&self.resource.api_version())
    }

    pub fn reference(&self) -> ObjectRef {
        ObjectRef {
            api_version: self.resource.api_version(),
            kind: self.kind().kind.clone(),
            name: self.meta.name.clone(),
            uid: self.meta.uid.clone(),
        }
    }
}

impl fmt::Display for Item {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.kind().kind, text::printable(&self.meta.name))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    pub items: Vec<Item>,
    /// Kinds that could not be listed. While there are any, neither the order nor the end is known.
    pub failures: Vec<Unlisted>,
    /// APIServices that are down, as `version.group`. Their kinds cannot even be named.
    pub stale: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Unlisted {
    pub resource: Arc<Resource>,
    pub error: String,
    pub is_forbidden: bool,
}

impl Inventory {
    pub fn is_complete(&self) -> bool {
        self.failures.is_empty()
    }

    /// Whether an object of this kind that was not found is really gone.
    pub fn has_listed(&self, kind: &GroupKind) -> bool {
        !self.failures.iter().any(|failure| failure.resource.kind.group == kind.group)
    }

    pub fn by_uid(&self) -> HashMap<&str, &Item> {
        self.items.iter().map(|item| (item.meta.uid.as_str(), item)).collect()
    }
}

/// Who owns whom among some items, by index.
pub struct Family {
    parents: Vec<Vec<usize>>,
    children: Vec<Vec<usize>>,
}

impl Family {
    pub fn new(items: &[Item]) -> Self {
        let index: HashMap<&str, usize> =
            items.iter().enumerate().map(|(at, item)| (item.meta.uid.as_str(), at)).collect();
        let mut family = Self { parents: vec![Vec::new(); items.len()], children: vec![Vec::new(); items.len()] };
        for (child, item) in items.iter().enumerate() {
            for parent in item.meta.owner_references.iter().filter_map(|owner| index.get(owner.uid.as_str())) {
                family.parents[child].push(*parent);
                family.children[*parent].push(child);
            }
        }
        family
    }

    /// Nearest first. An item in a cycle of owners is among its own.
    pub fn ancestors(&self, item: usize) -> Vec<usize> {
        reachable(&self.parents, item)
    }

    pub fn descendants(&self, item: usize) -> Vec<usize> {
        reachable(&self.children, item)
    }
}

/// Breadth first, along at least one edge.
pub fn reachable(edges: &[Vec<usize>], start: usize) -> Vec<usize> {
    let mut seen = HashSet::new();
    let mut found: Vec<usize> = edges[start].iter().copied().filter(|next| seen.insert(*next)).collect();
    let mut done = 0;
    while let Some(&node) = found.get(done) {
        found.extend(edges[node].iter().filter(|next| seen.insert(**next)));
        done += 1;
    }
    found
}
