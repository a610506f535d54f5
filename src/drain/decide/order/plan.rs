//! The drain's order, and the reason for each place in it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::constraints::Order;
use super::targets::Targets;
use super::tier::Tier;
use crate::api::{Item, keys};
use crate::drain::decide::inventory::Inventory;
use crate::relations::finalizers::has_third_party;
use crate::relations::graph::{Evidence, Link, reachable};
use crate::relations::names::Certainty;
use crate::relations::{Graph, Policies, Policy};
use crate::util::text;

pub struct Plan<'a> {
    pub graph: Graph<'a>,
    /// By stage, then by kind and name.
    pub planned: Vec<Planned<'a>>,
    /// Cycles, broken policies and unreadable annotations.
    pub notes: Vec<String>,
    /// For each value of the wave annotation, what its nodes point to.
    successors: BTreeMap<i64, Vec<Vec<usize>>>,
}

pub struct Planned<'a> {
    pub item: &'a Item,
    /// Objects of one stage go together. Stage 0 waits for nothing.
    pub stage: usize,
    /// The object that it follows most closely, if it follows one in particular.
    pub after: Option<&'a Item>,
    pub why: String,
    /// An annotation or a policy puts it after an object that is still there.
    pub is_ordered_later: bool,
    /// Its place in the inventory.
    pub index: usize,
    node: usize,
    rank: (i64, Tier),
}

impl<'a> Plan<'a> {
    pub fn new(inventory: &'a Inventory, policies: &Policies) -> Self {
        let graph = Graph::new(&inventory.items, policies);
        let targets = Targets::choose(&graph, policies);
        let mut notes = policies.broken.clone();
        let mut waves: BTreeMap<i64, Vec<usize>> = BTreeMap::new();
        for index in targets.indices() {
            let wave = annotated_wave(&graph[index]).unwrap_or(Ok(0));
            waves.entry(*wave.as_ref().unwrap_or(&0)).or_default().push(index);
            notes.extend(wave.err());
        }
        let constraints = Constraints::of(&graph, &targets);
        let mut plan = Self { graph, planned: Vec::new(), notes, successors: BTreeMap::new() };
        for (wave, members) in waves {
            let (order, ordered_later) = constraints.order(&inventory.items, &members, policies);
            plan.place(wave, &members, &order, &ordered_later);
        }
        plan.planned.sort_by(|a, b| {
            (a.stage, a.item.kind(), &a.item.meta.name).cmp(&(b.stage, b.item.kind(), &b.item.meta.name))
        });
        plan
    }

    /// Gives stages to one wave's members, which are the graph's first nodes. Any other node is a barrier.
    fn place(&mut self, wave: i64, members: &[usize], graph: &Order<'a>, ordered_later: &HashSet<usize>) {
        let (items, is_later_wave) = (self.graph.items, !self.planned.is_empty());
        let own: Vec<Tier> = members.iter().map(|index| Tier::of(*index, &self.graph)).collect();
        let tiers = graph.push_later(|node| own.get(node).copied().unwrap_or_default());
        let groups = graph.groups(&[]);
        let mut outgoing = vec![Vec::new(); groups.members.len()];
        for edge in graph.edges.iter().filter(|edge| groups.of[edge.from] != groups.of[edge.to]) {
            outgoing[groups.of[edge.from]].push(edge);
        }
        let mut order: Vec<usize> = (0..groups.members.len()).collect();
        order.sort_by_key(|group| tiers[groups.members[*group][0]]);

        // For each group: the earliest stage that its predecessors allow, and the last of them.
        let mut earliest: Vec<Option<(usize, usize, &Evidence<'_>)>> = vec![None; order.len()];
        let mut next_free = self.planned.iter().map(|place| place.stage + 1).max().unwrap_or(0);
        let (mut tier, mut tier_start) = (Tier::default(), next_free);
        for group in order {
            let nodes: Vec<usize> =
                groups.members[group].iter().copied().filter(|node| *node < members.len()).collect();
            if tiers[groups.members[group][0]] != tier {
                (tier, tier_start) = (tiers[groups.members[group][0]], next_free);
            }
            let before = earliest[group];
            let stage = before.map_or(tier_start, |(stage, ..)| stage.max(tier_start));
            for edge in &outgoing[group] {
                let bound =
                    nodes.first().map(|node| (stage + 1, *node)).or(before.map(|(stage, node, _)| (stage, node)));
                let next = &mut earliest[groups.of[edge.to]];
                *next = (*next).max(bound.map(|(stage, node)| (stage, node, &edge.evidence)));
            }
            if nodes.len() > 1 {
                let names = text::some_of(nodes.iter().map(|node| &items[members[*node]]), 4, nodes.len());
                self.notes.push(format!("{names} are in a cycle, so they go together"));
            }
            let after =
                before.filter(|(bound, ..)| *bound >= tier_start).map(|(_, node, why)| (&items[members[node]], why));
            for node in nodes {
                let why = match after {
                    Some((item, why)) => format!("after {item}, {why}"),
                    None if own[node] == tier => tier.why().to_owned(),
                    None => format!("held back with an object that must go before it ({})", tier.why()),
                };
                let why = if wave == 0 { why } else { format!("annotated wave {wave}; {why}") };
                let index = members[node];
                let (item, after) = (&items[index], after.map(|(item, _)| item));
                let is_ordered_later = is_later_wave || ordered_later.contains(&node);
                self.planned.push(Planned {
                    item,
                    stage,
                    after,
                    why,
                    is_ordered_later,
                    index,
                    node,
                    rank: (wave, tier),
                });
                next_free = next_free.max(stage + 1);
            }
        }
        self.successors.insert(wave, graph.successors());
    }

    pub fn is_empty(&self) -> bool {
        self.planned.is_empty()
    }

    /// How many cleanups are to come: the drain's own objects, and what those remove in their turn.
    pub fn cleanups(&self) -> usize {
        self.to_go().len()
    }

    /// Those objects, by their place in the inventory.
    pub fn to_go(&self) -> BTreeSet<usize> {
        let planned = || self.planned.iter().map(|place| place.index);
        let owned = planned().flat_map(|index| self.graph.descendants(index));
        planned().chain(owned.filter(|index| has_third_party(&self.graph[*index].meta))).collect()
    }

    /// Whether the object's annotation puts it in a later wave than the first stage.
    pub fn is_in_later_wave(&self, item: &Item) -> bool {
        annotated_wave(item).and_then(Result::ok) > self.planned.first().map(|place| place.rank.0)
    }

    pub fn stages(&self) -> impl Iterator<Item = &[Planned<'a>]> {
        self.planned.chunk_by(|a, b| a.stage == b.stage)
    }

    /// The first stage, which is deleted now.
    pub fn front(&self) -> &[Planned<'a>] {
        self.stages().next().unwrap_or_default()
    }

    /// The objects that must wait until this one is gone.
    pub fn behind(&self, place: &Planned<'_>) -> Vec<&'a Item> {
        let linked: HashSet<usize> = reachable(&self.successors[&place.rank.0], place.node).into_iter().collect();
        let waits = |other: &&Planned<'a>| {
            other.stage > place.stage
                && (other.rank > place.rank || (other.rank.0 == place.rank.0 && linked.contains(&other.node)))
        };
        self.planned.iter().filter(waits).map(|other| other.item).collect()
    }

    /// What goes with this, by its owner references.
    pub fn owned_by(&self, place: &Planned<'_>) -> impl Iterator<Item = &'a Item> + use<'a> {
        let items = self.graph.items;
        self.graph.descendants(place.index).into_iter().map(move |index| &items[index])
    }

    /// The one-line form, for warnings.
    pub fn outline(&self) -> Vec<String> {
        let line = |(number, stage): (usize, &[Planned<'_>])| {
            format!("{}. {}", number + 1, text::some_of(stage.iter().map(|place| place.item), 3, stage.len()))
        };
        self.stages().enumerate().map(line).collect()
    }
}

/// The error is a note for the plan.
fn annotated_wave(item: &Item) -> Option<Result<i64, String>> {
    let value = item.meta.annotation(keys::WAVE)?;
    let note =
        |_| format!("{item} has {}: {}, which is not a whole number; 0 is used", keys::WAVE, text::quoted(value));
    Some(value.trim().parse().map_err(note))
}

/// The links between the drain's targets, strongest first. A policy's waves come second.
struct Constraints<'a> {
    by_policy: Vec<Link<'a>>,
    dependents_first: Vec<Link<'a>>,
    by_fields: [Vec<Link<'a>>; 2],
}

impl<'a> Constraints<'a> {
    fn of(graph: &Graph<'a>, targets: &Targets<'_>) -> Self {
        let carried = |link: &Link<'a>| {
            Some(Link { from: targets.carrier(link.from)?, to: targets.carrier(link.to)?, ..link.clone() })
        };
        let by_field = |certainty| {
            let links = graph.by_field(certainty).filter(|link| !graph[link.from].meta.finalizers.is_empty());
            links.filter_map(carried).collect()
        };
        // An owner that went first would take its ordered dependents with it, out of their order.
        let to_owner = |from| Some(Link { from, to: targets.owner_among(from)?, evidence: Evidence::OwnerReference });
        Self {
            by_policy: graph.by_policy().filter_map(carried).collect(),
            dependents_first: targets.indices().filter_map(to_owner).collect(),
            by_fields: [Certainty::Ref, Certainty::WellKnown].map(by_field),
        }
    }

    /// The order among `members`, and the nodes that a policy puts after another.
    fn order(&self, items: &[Item], members: &[usize], policies: &Policies) -> (Order<'a>, HashSet<usize>) {
        let node: HashMap<usize, usize> = members.iter().enumerate().map(|(node, index)| (*index, node)).collect();
        let renumber =
            |link: &Link<'a>| Some(Link { from: *node.get(&link.from)?, to: *node.get(&link.to)?, ..link.clone() });
        let among = |links: &[Link<'a>]| links.iter().filter_map(renumber).collect();
        let mut graph = Order { nodes: members.len(), edges: Vec::new() };
        graph.add_weaker(among(&self.by_policy));
        let members: Vec<&Item> = members.iter().map(|index| &items[*index]).collect();
        let waves = policies.selected.iter().flat_map(|policy| wave_edges(policy, &members, &mut graph)).collect();
        graph.add_weaker(waves);
        graph.add_weaker(among(&self.dependents_first));
        let groups = graph.groups(&[]);
        let crossing = graph.edges.iter().filter(|edge| groups.of[edge.from] != groups.of[edge.to]);
        let later_groups: HashSet<usize> = crossing.map(|edge| groups.of[edge.to]).collect();
        let ordered_later = (0..members.len()).filter(|node| later_groups.contains(&groups.of[*node])).collect();
        self.by_fields.iter().for_each(|links| graph.add_weaker(among(links)));
        (graph, ordered_later)
    }
}

/// Puts a barrier between each wave and the next, so that the edges grow with the objects and not with their square.
fn wave_edges<'a>(policy: &Policy, members: &[&Item], graph: &mut Order<'a>) -> Vec<Link<'a>> {
    let listed: Vec<Option<usize>> =
        members.iter().map(|item| policy.wave_of(item.kind()).map(|(wave, _)| wave)).collect();
    let waves = graph.push_later(|node| listed.get(node).copied().flatten());
    let mut by_wave: BTreeMap<Option<usize>, Vec<usize>> = BTreeMap::new();
    for node in (0..members.len()).filter(|node| listed[*node].is_some()) {
        by_wave.entry(waves[node]).or_default().push(node);
    }
    let evidence = Evidence::Wave(policy.name.as_str().into());
    let mut edges = Vec::new();
    for (earlier, later) in by_wave.values().zip(by_wave.values().skip(1)) {
        let barrier = graph.add_node();
        edges.extend(earlier.iter().map(|from| Link { from: *from, to: barrier, evidence: evidence.clone() }));
        edges.extend(later.iter().map(|to| Link { from: barrier, to: *to, evidence: evidence.clone() }));
    }
    edges
}
