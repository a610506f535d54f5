//! What each of the two steps deletes.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::history::is_finalized_custom;
use super::spared::{Spared, Stall, waits_on_purpose};
use crate::api::teardown::Escalation;
use crate::api::{Item, Propagation};
use crate::relations::finalizers::has_third_party;
use crate::relations::kinds::{is_claim, is_workload, vendor};

const USER: &str = "refers to an awaited object, or names it";
const OWNER: &str = "owns an awaited object";
const DEPENDENT: &str = "belongs to an awaited object whose operator deletes none of its dependents";
const SIBLING: &str = "is from the same vendor as an awaited object";
const WORKLOAD: &str = "is a workload behind no Service";
const CLAIM: &str = "is a claim that no remaining workload mounts";
const UNNEEDED: &str = "is needed by no unfinished cleanup";
const REST: &str = "is neither a credential nor an operator";

/// An object that is deleted ahead of the drain's order.
pub struct Taken<'a> {
    pub item: &'a Item,
    pub step: Escalation,
    /// Completes "it …".
    pub why: &'static str,
    pub propagation: Propagation,
}

impl<'a> Stall<'a, '_> {
    pub fn take(&self, step: Escalation) -> Vec<Taken<'a>> {
        // An owner waits for its dependent's hook too. Nothing that the drain deletes would end such a wait.
        let graph = &self.plan.graph;
        let hooks = graph.all_where(waits_on_purpose);
        let patient: HashSet<usize> =
            hooks.flat_map(|index| graph.ancestors(index).into_iter().chain([index])).collect();
        let awaited = self.awaited.iter().copied().filter(|index| !patient.contains(index)).collect();
        let stall = Stall { awaited, ..*self };
        match step {
            _ if stall.awaited.is_empty() => Vec::new(),
            Escalation::Widen => stall.widen(),
            Escalation::Evict => stall.evict(),
        }
    }

    /// For an uninstall whose client cannot wait much longer.
    pub fn unneeded(&self) -> Vec<Taken<'a>> {
        let graph = &self.plan.graph;
        let chosen = graph.all_where(|item| !has_third_party(&item.meta)).map(|index| (index, UNNEEDED));
        self.deletions(Escalation::Widen, &chosen.collect(), &Spared::as_needed(self))
    }

    /// Other vendors' cleanups that have not begun. Any workload could be a helper that their operators need.
    fn unrelated(&self) -> BTreeSet<usize> {
        let (graph, spared) = (&self.plan.graph, Spared::from_eviction(self));
        let vendors: HashSet<&str> = self.awaited.iter().map(|index| vendor(&graph[*index])).collect();
        let later = self.plan.planned.iter().filter(|place| place.stage > 0 && is_finalized_custom(place.item));
        let unrelated = later.filter(|place| !vendors.contains(vendor(place.item)));
        unrelated.map(|place| place.index).filter(|index| self.may_take(*index, &spared)).collect()
    }

    /// What the awaited objects are likely to wait for.
    fn widen(&self) -> Vec<Taken<'a>> {
        let (graph, spared) = (&self.plan.graph, Spared::from_widening(self));
        let is_passive = |owner: &usize| !self.history.deletes_its_dependents(self.plan, *owner);
        let passive: BTreeSet<usize> = self.awaited.iter().copied().filter(is_passive).collect();
        // An object that is still to go removes its dependents in its own order, unless it has shown that it will not.
        let keeper = |index: usize| graph.ancestors(index).into_iter().find(|owner| spared.to_go.contains(owner));
        let is_free = |index: &usize| keeper(*index).is_none_or(|owner| passive.contains(&owner));

        let users = graph.uses().filter(|link| self.awaited.contains(&link.to)).map(|link| link.from).filter(is_free);
        let dependents = passive.iter().flat_map(|owner| graph.descendants(*owner));
        let dependents = dependents.filter(|index| is_finalized_custom(&graph[*index])).filter(is_free);
        let vendors: HashSet<&str> = self.awaited.iter().map(|index| vendor(&graph[*index])).collect();
        let runs_nothing = |index: &usize| !graph.descendants(*index).iter().any(|owned| graph.is_running(*owned));
        let siblings = self.plan.planned.iter().filter(|place| place.item.resource.is_custom());
        let siblings = siblings.filter(|place| vendors.contains(vendor(place.item))).map(|place| place.index);
        let workloads = graph.all_where(|item| is_workload(item.kind()));
        let workloads =
            workloads.filter(|index| !graph.ancestors(*index).iter().any(|o| is_workload(graph[*o].kind())));
        let may_be_helpers = !self.unrelated().is_empty();

        let mut chosen = BTreeMap::new();
        for (why, indices) in [
            (USER, users.collect()),
            (OWNER, self.owners().filter(is_free).collect()),
            (DEPENDENT, dependents.collect()),
            (SIBLING, siblings.filter(runs_nothing).collect()),
            (WORKLOAD, workloads.filter(|_| !may_be_helpers).collect()),
            (CLAIM, graph.all_where(|item| is_claim(item.kind())).filter(|_| !may_be_helpers).collect::<Vec<usize>>()),
        ] {
            // `Orphan` stops the garbage collector, but not a finalizer, from removing what an object owns.
            let is_harmless = |index: &usize| !(has_third_party(&graph[*index].meta) && spared.owns_essential(*index));
            for index in indices.into_iter().filter(is_harmless) {
                chosen.entry(index).or_insert(why);
            }
        }
        self.deletions(Escalation::Widen, &chosen, &spared)
    }

    /// The built-in owners of the awaited objects, and owners of any kind that keep creating one again.
    fn owners(&self) -> impl Iterator<Item = usize> {
        let graph = &self.plan.graph;
        self.awaited.iter().flat_map(move |awaited| {
            let (mut found, mut pending) = (BTreeSet::new(), vec![*awaited]);
            while let Some(index) = pending.pop() {
                let is_wanted =
                    |owner: &usize| !graph[*owner].resource.is_custom() || self.history.is_recreated(&graph[*awaited]);
                let owners = graph.owners(index).iter().copied().filter(is_wanted);
                // A ReplicaSet would only be replaced by its Deployment.
                pending.extend(owners.filter(|owner| found.insert(*owner) && !graph[*owner].resource.is_custom()));
            }
            found
        })
    }

    /// All but credentials and operators.
    fn evict(&self) -> Vec<Taken<'a>> {
        let graph = &self.plan.graph;
        let spared = Spared::from_eviction(self);
        let goes_with_its_owner = |index: usize| {
            let is_derived = [("", "Endpoints"), ("discovery.k8s.io", "EndpointSlice")];
            let is_taken = |owner: &usize| is_workload(graph[*owner].kind()) && self.may_take(*owner, &spared);
            graph[index].kind().is_any(&is_derived)
                || (is_part_of_workload(&graph[index]) && graph.ancestors(index).iter().any(is_taken))
        };
        // Those cleanups get their turn first, with everything that runs.
        let unrelated = self.unrelated();
        let is_due = |index: &usize| unrelated.is_empty() || unrelated.contains(index);
        let chosen = (0..graph.items.len())
            .filter(|index| !goes_with_its_owner(*index))
            .filter(is_due)
            .map(|index| (index, REST));
        self.deletions(Escalation::Evict, &chosen.collect(), &spared)
    }

    fn may_take(&self, index: usize, spared: &Spared<'_, '_>) -> bool {
        !spared.contains(index) && !self.plan.graph[index].meta.is_deleting()
    }

    /// Chooses each propagation policy so that the garbage collector takes nothing that is spared.
    fn deletions(
        &self,
        step: Escalation,
        chosen: &BTreeMap<usize, &'static str>,
        spared: &Spared<'_, '_>,
    ) -> Vec<Taken<'a>> {
        let graph = &self.plan.graph;
        let mut seen: HashSet<usize> = self.plan.front().iter().map(|place| place.index).collect();
        let mut pending: Vec<(usize, &str)> = chosen.iter().rev().map(|(index, why)| (*index, *why)).collect();
        let mut taken = Vec::new();
        while let Some((index, why)) = pending.pop() {
            if !self.may_take(index, spared) || !seen.insert(index) {
                continue;
            }
            let (item, waits) = (&graph.items[index], has_third_party(&graph[index].meta));
            let must_stay = |owned: usize| {
                let is_out_of_turn = !waits && spared.to_go.contains(&owned) && !chosen.contains_key(&owned);
                !graph[owned].meta.is_deleting()
                    && (spared.contains(owned) || spared.is_in_front(owned) || is_out_of_turn)
            };
            // A workload with a finalizer would keep its Pods until that is removed.
            let holds_pods = waits && is_workload(item.kind());
            let orphans = graph.descendants(index).into_iter().any(must_stay);
            if (orphans || holds_pods) && is_workload(item.kind()) {
                let parts = graph.dependents(index).iter().filter(|owned| is_part_of_workload(&graph[**owned]));
                pending.extend(parts.map(|owned| (*owned, why)));
            }
            let propagation = if orphans { Propagation::Orphan } else { Propagation::Background };
            taken.push(Taken { item, step, why, propagation });
        }
        taken
    }
}

fn is_part_of_workload(item: &Item) -> bool {
    is_workload(item.kind()) || item.kind().is("apps", "ControllerRevision")
}
