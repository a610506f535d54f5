//! The drain's order, and the reason for each place in it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::finalizers::has_third_party;
use super::graph::{Edge, Graph};
use super::inventory::{Inventory, OwnerGraph, reachable};
use super::targets::Targets;
use super::tier::Tier;
use super::{Policies, Policy, references};
use crate::api::{Item, keys};
use crate::util::text;

pub struct Plan<'a> {
    pub(super) items: &'a [Item],
    pub(super) family: OwnerGraph,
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
    pub(super) is_ordered_later: bool,
    /// Its place in the inventory.
    pub(super) index: usize,
    node: usize,
    rank: (i64, Tier),
}

impl<'a> Plan<'a> {
    pub fn new(inventory: &'a Inventory, policies: &Policies) -> Self {
        let items = inventory.items.as_slice();
        let family = OwnerGraph::new(items);
        let by_policy = references::by_policy(items, policies);
        let targets = Targets::choose(items, &family, policies, &by_policy);
        let carried = |edges: Vec<Edge>| -> Vec<Edge> {
            let lift = |edge: Edge| {
                Some(Edge { from: targets.carrier(edge.from)?, to: targets.carrier(edge.to)?, why: edge.why })
            };
            edges.into_iter().filter_map(lift).collect()
        };
        // An owner that went first would take its ordered children with it, out of their order.
        let why: Arc<str> = "which it owns, and which a policy orders".into();
        let children_first =
            targets.indices().filter_map(|from| Some(Edge { from, to: targets.owner_among(from)?, why: why.clone() }));
        let constraints = Constraints {
            by_policy: carried(by_policy),
            children_first: children_first.collect(),
            in_specs: carried(references::in_specs(items)),
        };

        let mut notes = policies.broken.clone();
        let mut waves: BTreeMap<i64, Vec<usize>> = BTreeMap::new();
        for index in targets.indices() {
            waves.entry(annotated_wave(&items[index], &mut notes)).or_default().push(index);
        }
        let mut plan = Self { items, family, planned: Vec::new(), notes, successors: BTreeMap::new() };
        for (wave, members) in waves {
            let (graph, ordered_later) = constraints.graph(items, &members, policies);
            plan.place(wave, &members, &graph, &ordered_later);
        }
        plan.planned.sort_by(|a, b| {
            (a.stage, a.item.kind(), &a.item.meta.name).cmp(&(b.stage, b.item.kind(), &b.item.meta.name))
        });
        plan
    }

    /// Gives stages to one wave's members, which are the graph's first nodes. Any other node is a barrier.
    fn place(&mut self, wave: i64, members: &[usize], graph: &Graph, ordered_later: &HashSet<usize>) {
        let (items, is_later_wave) = (self.items, !self.planned.is_empty());
        let own: Vec<Tier> = members.iter().map(|index| Tier::of(*index, items, &self.family)).collect();
        let tiers = graph.push_later(|node| own.get(node).copied().unwrap_or_default());
        let groups = graph.groups(&[]);
        let mut outgoing = vec![Vec::new(); groups.members.len()];
        for edge in graph.edges.iter().filter(|edge| groups.of[edge.from] != groups.of[edge.to]) {
            outgoing[groups.of[edge.from]].push(edge);
        }
        let mut order: Vec<usize> = (0..groups.members.len()).collect();
        order.sort_by_key(|group| tiers[groups.members[*group][0]]);

        // For each group: the earliest stage that its predecessors allow, and the last of them.
        let mut earliest: Vec<Option<(usize, usize, &Arc<str>)>> = vec![None; order.len()];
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
                *next = (*next).max(bound.map(|(stage, node)| (stage, node, &edge.why)));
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
    pub(super) fn to_go(&self) -> BTreeSet<usize> {
        let planned = || self.planned.iter().map(|place| place.index);
        let owned = planned().flat_map(|index| self.family.descendants(index));
        planned().chain(owned.filter(|index| has_third_party(&self.items[*index].meta))).collect()
    }

    /// Whether the object's annotation puts it in a later wave than the first stage.
    pub(super) fn is_in_later_wave(&self, item: &Item) -> bool {
        let wave = item.meta.annotation(keys::WAVE).and_then(|wave| wave.trim().parse::<i64>().ok());
        wave > self.planned.first().map(|place| place.rank.0)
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
        let items = self.items;
        self.family.descendants(place.index).into_iter().map(move |index| &items[index])
    }

    /// The one-line form, for warnings.
    pub fn outline(&self) -> Vec<String> {
        let line = |(number, stage): (usize, &[Planned<'_>])| {
            format!("{}. {}", number + 1, text::some_of(stage.iter().map(|place| place.item), 3, stage.len()))
        };
        self.stages().enumerate().map(line).collect()
    }
}

fn annotated_wave(item: &Item, notes: &mut Vec<String>) -> i64 {
    let Some(value) = item.meta.annotation(keys::WAVE) else { return 0 };
    value.trim().parse().unwrap_or_else(|_| {
        let value = text::quoted(value);
        notes.push(format!("{item} has {}: {value}, which is not a whole number; 0 is used", keys::WAVE));
        0
    })
}

/// Edges between items, by their index in the inventory.
struct Constraints {
    by_policy: Vec<Edge>,
    children_first: Vec<Edge>,
    in_specs: Vec<Edge>,
}

impl Constraints {
    /// Adds the constraints among `members` to a graph, strongest first.
    /// Also gives the nodes that a policy puts after another.
    fn graph(&self, items: &[Item], members: &[usize], policies: &Policies) -> (Graph, HashSet<usize>) {
        let node: HashMap<usize, usize> = members.iter().enumerate().map(|(node, index)| (*index, node)).collect();
        let renumber =
            |edge: &Edge| Some(Edge { from: *node.get(&edge.from)?, to: *node.get(&edge.to)?, why: edge.why.clone() });
        let among = |edges: &[Edge]| -> Vec<Edge> { edges.iter().filter_map(renumber).collect() };
        let mut graph = Graph { nodes: members.len(), edges: Vec::new() };
        graph.add_weaker(among(&self.by_policy));
        let members: Vec<&Item> = members.iter().map(|index| &items[*index]).collect();
        let waves = policies.selected.iter().flat_map(|policy| wave_edges(policy, &members, &mut graph)).collect();
        graph.add_weaker(waves);
        graph.add_weaker(among(&self.children_first));
        let groups = graph.groups(&[]);
        let crossing = graph.edges.iter().filter(|edge| groups.of[edge.from] != groups.of[edge.to]);
        let later_groups: HashSet<usize> = crossing.map(|edge| groups.of[edge.to]).collect();
        let ordered_later = (0..members.len()).filter(|node| later_groups.contains(&groups.of[*node])).collect();
        graph.add_weaker(among(&self.in_specs));
        (graph, ordered_later)
    }
}

/// Puts a barrier between each wave and the next, so that the edges grow with the objects and not with their square.
fn wave_edges(policy: &Policy, members: &[&Item], graph: &mut Graph) -> Vec<Edge> {
    let listed: Vec<Option<usize>> =
        members.iter().map(|item| policy.wave_of(item.kind()).map(|(wave, _)| wave)).collect();
    let waves = graph.push_later(|node| listed.get(node).copied().flatten());
    let mut by_wave: BTreeMap<Option<usize>, Vec<usize>> = BTreeMap::new();
    for node in (0..members.len()).filter(|node| listed[*node].is_some()) {
        by_wave.entry(waves[node]).or_default().push(node);
    }
    let why: Arc<str> = format!("by the waves of policy {}", policy.name).into();
    let mut edges = Vec::new();
    for (earlier, later) in by_wave.values().zip(by_wave.values().skip(1)) {
        let barrier = graph.add_node();
        edges.extend(earlier.iter().map(|from| Edge { from: *from, to: barrier, why: why.clone() }));
        edges.extend(later.iter().map(|to| Edge { from: barrier, to: *to, why: why.clone() }));
    }
    edges
}
