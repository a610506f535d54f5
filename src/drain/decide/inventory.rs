//! The objects in a namespace, as listed once.

use std::collections::{HashMap, HashSet};

use crate::api::{GroupKind, Item, Unlisted};

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    pub items: Vec<Item>,
    /// Kinds that could not be listed. While there are any, neither the order nor the end is known.
    pub failures: Vec<Unlisted>,
    /// APIServices that are down, as `version.group`. Their kinds cannot even be named.
    pub stale: Vec<String>,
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
pub struct OwnerGraph {
    parents: Vec<Vec<usize>>,
    children: Vec<Vec<usize>>,
}

impl OwnerGraph {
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

    pub fn owners(&self, item: usize) -> &[usize] {
        &self.parents[item]
    }

    pub fn dependents(&self, item: usize) -> &[usize] {
        &self.children[item]
    }

    /// Nearest first. An item in a cycle of owners is its own ancestor.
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

pub fn is_workload(kind: &GroupKind) -> bool {
    match kind.group.as_str() {
        "" => matches!(kind.kind.as_str(), "Pod" | "ReplicationController"),
        "apps" => kind.kind != "ControllerRevision",
        group => group == "batch",
    }
}

/// Secrets, ConfigMaps, ServiceAccounts and RBAC.
pub fn is_credential(kind: &GroupKind) -> bool {
    kind.group == "rbac.authorization.k8s.io"
        || kind.is_any(&[("", "Secret"), ("", "ConfigMap"), ("", "ServiceAccount")])
}
