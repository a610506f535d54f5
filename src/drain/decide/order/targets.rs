//! Which objects the drain deletes itself. The rest are left to their owners, or to Kubernetes.

use std::collections::HashSet;

use crate::api::Item;
use crate::relations::finalizers::has_third_party;
use crate::relations::graph::{Evidence, Link};
use crate::relations::kinds::is_credential;
use crate::relations::marks::is_skipped;
use crate::relations::volumes::disks_and_users;
use crate::relations::{Graph, Policies};

pub struct Targets<'a> {
    graph: &'a Graph<'a>,
    chosen: Vec<bool>,
}

impl<'a> Targets<'a> {
    pub fn choose(graph: &'a Graph<'a>, policies: &Policies) -> Self {
        let is_top = |index: usize| {
            let ancestors = graph.ancestors(index);
            ancestors.contains(&index) || !ancestors.iter().any(|ancestor| needs_cleanup(&graph[*ancestor]))
        };
        let is_listed = |item: &Item| {
            let mut waves = policies.selected.iter().filter_map(|policy| policy.wave_of(item.kind()));
            !is_as_good_as_gone(item) && waves.any(|(_, singled_out)| singled_out)
        };
        let left = left_to_kubernetes(graph);
        let is_wanted = |index: usize| (needs_cleanup(&graph[index]) && is_top(index)) || is_listed(&graph[index]);
        let chosen = (0..graph.items.len()).map(|index| is_wanted(index) && !left.contains(&index));
        let mut targets = Self { graph, chosen: chosen.collect() };
        // Data goes only once no other cleanup could need it.
        let is_last = |item: &Item| is_credential(item.kind()) || item.details.removes_own_namespace;
        if targets.indices().all(|index| is_last(&graph[index])) {
            for index in disks_and_users(graph, &left) {
                targets.chosen[index] = true;
            }
        }

        // A policy's references can select owned objects too.
        let counts = |edge: &&Link<'_>| {
            !is_as_good_as_gone(&graph[edge.from]) && !left.contains(&edge.from) && !left.contains(&edge.to)
        };
        let references = || graph.by_policy().filter(counts);
        for edge in references().filter(|edge| needs_cleanup(&graph[edge.to])) {
            targets.chosen[edge.to] = true;
        }
        loop {
            let is_pulled = |edge: &&Link<'_>| !targets.chosen[edge.from] && targets.carrier(edge.to).is_some();
            let pulled: Vec<usize> = references().filter(is_pulled).map(|edge| edge.from).collect();
            if pulled.is_empty() {
                return targets;
            }
            for index in pulled {
                targets.chosen[index] = true;
            }
        }
    }

    pub fn indices(&self) -> impl Iterator<Item = usize> {
        (0..self.chosen.len()).filter(|index| self.chosen[*index])
    }

    /// The target whose deletion takes this item with it: itself, or its nearest owner among them.
    pub fn carrier(&self, item: usize) -> Option<usize> {
        if self.chosen[item] { Some(item) } else { self.owner_among(item) }
    }

    pub fn owner_among(&self, item: usize) -> Option<usize> {
        self.graph.ancestors(item).into_iter().find(|ancestor| *ancestor != item && self.chosen[*ancestor])
    }
}

/// What is labelled `skip`. If it has a cleanup, also the owners whose deletion would start that, and its dependents.
/// And the claims that any of those mount, which could not go before them.
pub fn left_to_kubernetes(graph: &Graph<'_>) -> HashSet<usize> {
    let skipped = || graph.all_where(|item| is_skipped(&item.meta));
    let finalized = skipped().filter(|index| has_third_party(&graph[*index].meta));
    let family = finalized.flat_map(|index| [graph.ancestors(index), graph.descendants(index)].concat());
    let with_claims = |index: usize| graph.runs_on(index, Evidence::Volume).map(|link| link.to).chain([index]);
    family.chain(skipped()).flat_map(with_claims).collect()
}

/// Pods and PersistentVolumeClaims are left to Kubernetes, because operators need them to run.
fn needs_cleanup(item: &Item) -> bool {
    let is_still_going = item.resource.is_custom() && item.meta.is_deleting() && !item.meta.finalizers.is_empty();
    // What a Crossplane Usage protects cannot go before it does.
    let is_usage = item.kind().is("protection.crossplane.io", "Usage");
    (has_third_party(&item.meta) || is_still_going || is_usage)
        && !item.kind().is_any(&[("", "Pod"), ("", "PersistentVolumeClaim")])
}

/// Kubernetes' own finalizers work as well in a Terminating namespace, so they are not waited for.
fn is_as_good_as_gone(item: &Item) -> bool {
    !item.resource.is_custom() && item.meta.is_deleting() && !has_third_party(&item.meta)
}
