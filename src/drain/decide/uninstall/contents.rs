//! The members of an uninstall, and the objects with finalizers that go with them.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::signs;
use crate::api::{GroupKind, Item, Meta, OwnerRef};
use crate::drain::decide::cascade::{self, Cascade, Guard, Location};
use crate::drain::decide::mode::is_going;
use crate::drain::decide::{Inventory, Plan};
use crate::relations::finalizers::is_only_in_use;
use crate::relations::helm::is_kept;
use crate::relations::kinds::{is_crd, is_credential, is_namespace, is_workload};
use crate::relations::volumes::mounts;
use crate::relations::{Graph, Operators, Policies};

/// Any object that is not a member goes because its carrier does: its owner, its CRD or its Namespace.
/// Only members and the instances of CRDs are ever deleted. The CRDs themselves are left to Helm.
#[derive(Debug, Default)]
pub struct Contents {
    pub inventory: Inventory,
    /// By UID, each member's place in the inventory.
    members: HashMap<String, usize>,
    /// By UID, the place of each other object's carrier.
    carriers: HashMap<String, usize>,
    /// The places of the Namespaces that would be drained if they were deleted.
    namespaces: Vec<usize>,
    /// Those that have something to drain, but whose turn has not come.
    later: Vec<usize>,
    /// The instances with finalizers that the uninstall does not name, or that are protected.
    pub cascades: Vec<Cascade>,
}

fn has_cleanup(item: &Item) -> bool {
    signs::has_cleanup(item.kind(), &item.meta)
}

impl Contents {
    pub fn of(mut members: Vec<Item>) -> Self {
        // These are deleted for what is in them, and never waited for themselves.
        members
            .iter_mut()
            .filter(|item| is_crd(item.kind()) || is_namespace(item.kind()))
            .for_each(|item| item.meta.finalizers.clear());
        members.sort_by(|a, b| {
            (a.kind(), &a.meta.namespace, &a.meta.name).cmp(&(b.kind(), &b.meta.namespace, &b.meta.name))
        });
        let places = members.iter().enumerate().map(|(index, item)| (item.meta.uid.clone(), index)).collect();
        Self { inventory: Inventory { items: members, ..Inventory::default() }, members: places, ..Self::default() }
    }

    pub fn members(&self) -> &[Item] {
        &self.inventory.items[..self.members.len()]
    }

    /// The objects that go with a member.
    pub fn others(&self) -> impl Iterator<Item = &Item> {
        self.inventory.items[self.members.len()..].iter()
    }

    pub fn is_member(&self, item: &Item) -> bool {
        self.members.contains_key(&item.meta.uid)
    }

    /// The member whose deletion takes this object. None if that member has gone already.
    pub fn carrier(&self, item: &Item) -> Option<&Item> {
        let index = self.members.get(&item.meta.uid).or_else(|| self.carriers.get(&item.meta.uid))?;
        self.inventory.items.get(*index)
    }

    /// What the drain deletes to start this object's cleanup.
    pub fn target<'a>(&'a self, item: &'a Item) -> Option<&'a Item> {
        self.carrier(item).map(|carrier| if is_crd(carrier.kind()) { item } else { carrier })
    }

    /// The CRDs whose instances the drain may delete.
    pub fn emptied_crds(&self) -> impl Iterator<Item = &Item> {
        let carriers: BTreeSet<usize> = self.carriers.values().copied().collect();
        carriers.into_iter().map(|index| &self.inventory.items[index]).filter(|item| is_crd(item.kind()))
    }

    pub fn later_namespaces(&self) -> impl Iterator<Item = &Item> {
        self.later.iter().map(|index| &self.inventory.items[*index])
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &Item> {
        self.namespaces.iter().map(|index| &self.inventory.items[*index])
    }

    /// Whether the uninstall has an object of such a kind in this Namespace.
    pub fn hosts(&self, namespace: &Item, is_such: fn(&GroupKind) -> bool) -> bool {
        self.members().iter().any(|item| is_such(item.kind()) && item.meta.namespace == namespace.meta.name)
    }

    fn add(&mut self, item: Item, carrier: Option<usize>, known: &mut HashSet<String>) {
        if known.insert(item.meta.uid.clone()) {
            self.carriers.extend(carrier.map(|index| (item.meta.uid.clone(), index)));
            self.inventory.items.push(item);
        }
    }

    fn uids(&self) -> HashSet<String> {
        self.inventory.items.iter().map(|item| item.meta.uid.clone()).collect()
    }

    /// Adds those of `related` that the garbage collector takes with a member. They must include every object of their
    /// owners' kinds, so that an owner that is not among them is known to be gone.
    pub fn add_dependents(&mut self, related: Vec<Item>, was_member: impl Fn(&OwnerRef, &Meta) -> bool) {
        let family = Graph::new(&related, &Policies::default());
        let present: HashSet<&str> = related.iter().map(|item| &*item.meta.uid).collect();
        let carrier_of = |index: usize| {
            let line = [index].into_iter().chain(family.ancestors(index)).map(|index| &related[index].meta);
            let mut owners = line.flat_map(|meta| meta.owner_references.iter().map(move |owner| (owner, meta)));
            owners.find_map(|(owner, meta)| match self.members.get(&owner.uid) {
                Some(member) => self.inventory.items[*member].resource.is_custom().then_some(Some(*member)),
                None => (!present.contains(&*owner.uid) && was_member(owner, meta)).then_some(None),
            })
        };
        let carriers: Vec<_> = (0..related.len()).map(carrier_of).collect();
        let mut known = self.uids();
        for (item, carrier) in related.into_iter().zip(carriers) {
            if let Some(carrier) = carrier {
                self.add(item, carrier, &mut known);
            }
        }
    }

    /// Adds those of these deleted claims that a member's Pods keep from going, since a cleanup may be waiting for them.
    pub fn add_claims(&mut self, mut claims: Vec<Item>) {
        claims.retain(|claim| self.members().iter().any(|member| mounts(member, &claim.meta)));
        let mut known = self.uids();
        for claim in claims {
            self.add(claim, None, &mut known);
        }
    }

    /// `home` is the release's namespace. A file has none, and confirming its plan confirms every instance.
    pub fn add_instances(
        &mut self,
        crd: &str,
        instances: Vec<Item>,
        home: Option<&str>,
        guard: impl Fn(&Meta) -> Guard,
    ) {
        let (Some(&carrier), mut known) = (self.members.get(crd), self.uids()) else { return };
        // A chart of nothing but CRDs keeps no operator alive, so its instances go as they would without Orderly.
        let holds_more = !self.members().iter().all(|it| is_crd(it.kind()));
        let unconfirmed = cascade::unconfirmed(&self.inventory.items[carrier]).filter(|_| home.is_some() && holds_more);
        let namespaces = self.members().iter().filter(|item| is_namespace(item.kind())).map(|item| &*item.meta.name);
        let homes: HashSet<String> = namespaces.chain(home).map(str::to_owned).collect();
        // One with no finalizer matters only if a finalizer may be waiting for its users to go.
        for item in instances.into_iter().filter(|item| has_cleanup(item) || !item.details.mentions.is_empty()) {
            let meta = &item.meta;
            let is_named = homes.contains(&meta.namespace)
                || meta.owner_references.iter().any(|owner| self.members.contains_key(&owner.uid));
            let guard = match guard(meta) {
                Guard::None if home.is_some() && is_kept(meta) => Guard::Exempt,
                guard => guard,
            };
            let unconfirmed = unconfirmed.clone().filter(|_| !is_named);
            let starts_cleanup = has_cleanup(&item) && !meta.is_deleting() && !known.contains(&meta.uid);
            let is_left = guard != Guard::None || (unconfirmed.is_some() && has_cleanup(&item));
            if starts_cleanup && (!is_named || guard == Guard::Protected) {
                let (object, place) = (item.to_string(), Location::of(&meta.namespace));
                self.cascades.push(Cascade { object, place, guard, installer: None, unconfirmed });
            }
            if !is_left || (meta.is_deleting() && guard == Guard::None) {
                self.add(item, Some(carrier), &mut known);
            } else if starts_cleanup && guard == Guard::Protected {
                self.inventory.protected.push(item);
            }
        }
    }

    /// Call this last, with each member Namespace's UID and all that it holds. A Namespace may host the operator, so it
    /// waits for all other cleanups, and one in which the uninstall has workloads waits for the other Namespaces too.
    pub fn add_namespaces(&mut self, namespaces: Vec<(String, Vec<Item>)>, is_release: bool) {
        let mut known = self.uids();
        // An object that is only marked as in use may be waiting for what a Namespace holds.
        let cleanups = self.inventory.items.iter().filter(|item| has_cleanup(item) && !is_only_in_use(&item.meta));
        let is_busy = cleanups.clone().any(|item| !is_credential(item.kind()) && !is_workload(item.kind()));
        let places: HashSet<String> = cleanups.map(|item| item.meta.namespace.clone()).collect();
        let mut pending = Vec::new();
        for (uid, mut items) in namespaces {
            let Some(&index) = self.members.get(&uid) else { continue };
            items.retain(|item| has_cleanup(item) && !known.contains(&item.meta.uid));
            // Its drain would run that object's cleanup too.
            if is_release && items.iter().any(|item| is_kept(&item.meta)) {
                continue;
            }
            self.namespaces.push(index);
            let is_host = self.hosts(&self.inventory.items[index], is_workload);
            pending.extend((!items.is_empty()).then_some((index, is_host, items)));
        }
        let has_guests = pending.iter().any(|(_, is_host, _)| !is_host);
        for (index, is_host, mut items) in pending {
            let namespace = &mut self.inventory.items[index].meta;
            if is_going(namespace) {
                namespace.deletion_timestamp.get_or_insert(jiff::Timestamp::MIN);
                // Its own drain sets the order, so wait for what that waits for.
                if items.iter().any(|item| item.meta.is_deleting()) {
                    items.retain(|item| item.meta.is_deleting());
                }
            } else if is_busy || (is_host && (has_guests || places.iter().any(|place| *place != namespace.name))) {
                self.later.push(index);
                continue;
            }
            for item in items {
                self.add(item, Some(index), &mut known);
            }
        }
    }

    /// What widening may take. The operators of what a Namespace holds are not known, so any workload could be one.
    pub fn dispensable(&self) -> HashSet<&str> {
        let is_in_namespace = |index: &usize| is_namespace(self.inventory.items[*index].kind());
        let has_namespaces = !self.later.is_empty() || self.carriers.values().any(is_in_namespace);
        let may_go = |item: &&Item| {
            !is_namespace(item.kind()) && !is_crd(item.kind()) && (!has_namespaces || item.resource.is_custom())
        };
        let instances = self.others().filter(|item| self.carrier(item).is_some_and(|it| is_crd(it.kind())));
        self.members().iter().filter(may_go).chain(instances).map(|item| &*item.meta.uid).collect()
    }

    /// What a drain deletes, stage by stage.
    pub fn stages<'a>(&'a self, plan: &Plan<'a>) -> Vec<Vec<&'a Item>> {
        let mut seen = HashSet::new();
        let mut stages: Vec<Vec<&Item>> = Vec::new();
        for stage in plan.stages() {
            let targets = stage.iter().filter_map(|place| self.target(place.item));
            stages.push(targets.filter(|item| seen.insert(&item.meta.uid)).collect());
        }
        let is_last = |item: &&Item| is_credential(item.kind()) || is_workload(item.kind());
        stages.retain(|stage| !stage.is_empty());
        let turn = stages.iter().rposition(|stage| !stage.iter().all(is_last)).map_or(0, |index| index + 1);
        stages.splice(turn..turn, self.later_namespaces().map(|namespace| vec![namespace]));
        stages
    }

    /// Whether an unfinished cleanup is known to need a member: as its operator, or by naming it.
    pub fn is_needed(&self, plan: &Plan<'_>, operators: &Operators) -> bool {
        let (items, to_go) = (&self.inventory.items, plan.to_go());
        let goes_with_helm = |item: &Item| self.carrier(item).is_some() && !item.meta.is_deleting();
        // The operators of what a Namespace holds are not known.
        !self.later.is_empty()
            || self.carriers.values().any(|index| is_namespace(items[*index].kind()))
            || operators.links(items).iter().any(|link| self.is_member(&items[link.to]))
            || plan.graph.uses().any(|link| to_go.contains(&link.from) && goes_with_helm(&items[link.to]))
    }

    /// Whether Orderly must be asked about Helm's DELETEs.
    pub fn has_signs(&self) -> bool {
        self.members().iter().any(|item| signs::is_enough(item.kind(), &item.meta)) || self.others().any(has_cleanup)
    }

    /// Whether a cleanup could lose anything by Helm's going on: there is one, and a member that can outlast it.
    pub fn is_worth_draining<'a>(&'a self, plan: &Plan<'a>) -> bool {
        let first: HashSet<&String> =
            self.stages(plan).first().into_iter().flatten().map(|item| &item.meta.uid).collect();
        let could_be_needed = |item: &Item| {
            !item.meta.is_deleting()
                && !is_crd(item.kind())
                && !is_namespace(item.kind())
                && !first.contains(&item.meta.uid)
        };
        (!self.later.is_empty() || plan.planned.iter().any(|place| has_cleanup(place.item)))
            && self.members().iter().any(could_be_needed)
    }
}
