//! "Goes before" constraints of several strengths, where a weaker one yields to a stronger.

use std::collections::{HashMap, HashSet};

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::relations::graph::{Link, reachable};

/// The `from` of each edge goes before its `to`.
pub struct Order<'a> {
    pub nodes: usize,
    pub edges: Vec<Link<'a>>,
}

/// The nodes grouped into cycles, each group before all that it points to.
pub struct Groups {
    pub members: Vec<Vec<usize>>,
    pub of: Vec<usize>,
}

impl<'a> Order<'a> {
    pub fn add_node(&mut self) -> usize {
        self.nodes += 1;
        self.nodes - 1
    }

    /// Adds constraints that are weaker than all so far. A cycle among them stays, and its members go together.
    pub fn add_weaker(&mut self, mut weaker: Vec<Link<'a>>) {
        weaker.retain(|edge| edge.from != edge.to);
        if weaker.is_empty() {
            return;
        }
        let stronger = self.groups(&[]);
        let upset = |groups: &Groups| -> HashSet<usize> {
            let swallowed = |edge: &&Link<'_>| {
                groups.of[edge.from] == groups.of[edge.to] && stronger.of[edge.from] != stronger.of[edge.to]
            };
            self.edges.iter().filter(swallowed).map(|edge| groups.of[edge.from]).collect()
        };
        let is_inside = |edge: &Link<'_>, groups: &Groups, upset: &HashSet<usize>| {
            groups.of[edge.from] == groups.of[edge.to] && upset.contains(&groups.of[edge.from])
        };

        // First drop the weaker edges that directly oppose stronger ones, then any still in a cycle with them.
        let groups = self.groups(&weaker);
        let conflicts = upset(&groups);
        if !conflicts.is_empty() {
            let successors = self.successors();
            let mut later: HashMap<usize, HashSet<usize>> = HashMap::new();
            weaker.retain(|edge| {
                let find_later = || reachable(&successors, edge.to).into_iter().collect();
                !is_inside(edge, &groups, &conflicts)
                    || !later.entry(edge.to).or_insert_with(find_later).contains(&edge.from)
            });
            let groups = self.groups(&weaker);
            let conflicts = upset(&groups);
            weaker.retain(|edge| !is_inside(edge, &groups, &conflicts));
        }
        self.edges.extend(weaker);
    }

    pub fn groups(&self, extra: &[Link<'a>]) -> Groups {
        let mut graph = DiGraph::<(), (), usize>::with_capacity(self.nodes, self.edges.len() + extra.len());
        for _ in 0..self.nodes {
            graph.add_node(());
        }
        graph.extend_with_edges(self.edges.iter().chain(extra).map(|edge| (edge.from, edge.to)));
        let cycles = kosaraju_scc(&graph).into_iter().rev();
        let members: Vec<Vec<usize>> = cycles.map(|group| group.into_iter().map(NodeIndex::index).collect()).collect();
        let mut of = vec![0; self.nodes];
        for (group, nodes) in members.iter().enumerate() {
            for node in nodes {
                of[*node] = group;
            }
        }
        Groups { members, of }
    }

    pub fn successors(&self) -> Vec<Vec<usize>> {
        let mut successors = vec![Vec::new(); self.nodes];
        for edge in &self.edges {
            successors[edge.from].push(edge.to);
        }
        successors
    }

    /// Raises each node's rank to that of whatever must go before it, so that ranks never contradict the graph.
    pub fn push_later<R: Copy + Ord + Default>(&self, rank: impl Fn(usize) -> R) -> Vec<R> {
        let mut ranks: Vec<R> = (0..self.nodes).map(rank).collect();
        let successors = self.successors();
        for group in self.groups(&[]).members {
            let highest = group.iter().map(|node| ranks[*node]).max().unwrap_or_default();
            for node in group.iter().chain(group.iter().flat_map(|node| &successors[*node])) {
                ranks[*node] = ranks[*node].max(highest);
            }
        }
        ranks
    }
}
