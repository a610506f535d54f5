//! What would go with an object, as `explain` shows it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::api::{Item, Meta, Resource, RestMapper, Unlisted};
use crate::commands::common::located::ObjectId;
use crate::commands::common::output::Page;
use crate::commands::common::preview::Preview;
use crate::commands::common::scan::scan;
use crate::k8s::Result;
use crate::ownership::decide::{Dependent, OwnerQuery, OwnerState, OwnershipAnnotations, Rule, Target, left_alone};
use crate::ownership::lookup::LookupBatch;
use crate::relations::usage;
use crate::util::duration;

/// In text, under one owner.
const MAX_SHOWN: usize = 20;
/// Real chains of owners are a few objects long.
const MAX_DEPTH: usize = 32;

#[derive(Serialize)]
pub struct Node {
    #[serde(flatten)]
    object: ObjectId,
    /// Whether it would be deleted.
    goes: bool,
    why: String,
    dependents: Vec<Node>,
}

/// An object that has an owner.
struct Owned {
    item: Item,
    /// The rule that tracks it, and the owners that the rules look for.
    tracked: Option<(Arc<Rule>, Vec<OwnerQuery>)>,
}

struct Tree<'a> {
    owned: &'a [Owned],
    /// Indices into `owned`, by the UID in a reference, and by the name that a rule looks for.
    by_owner: HashMap<&'a str, Vec<usize>>,
    mapper: &'a RestMapper,
    batch: &'a LookupBatch<'a>,
    /// The UIDs of all that would go.
    going: HashSet<&'a str>,
}

pub async fn of(root: &Item, preview: &Preview, batch: &LookupBatch<'_>) -> Result<(Vec<Node>, Vec<Unlisted>)> {
    let reaches_far = |rule: &Arc<Rule>| {
        let mut owners = rule.owners.iter().filter_map(|owner| owner.object());
        rule.acts() && owners.any(|owner| owner.namespace.is_some() && owner.kind.group_kind() == *root.kind())
    };
    let scope = Some(&*root.meta.namespace).filter(|home| !home.is_empty() && !preview.rules.rules().any(reaches_far));
    let (namespaces, mut owned) = (preview.namespaces(scope).await, Vec::new());
    let visit = |resource: &Arc<Resource>, meta: Meta| {
        let tracked = tracked_by(&preview.env(namespaces.get(&meta.namespace)).dependent(&resource.kind, &meta));
        if tracked.is_some() || !meta.owner_references.is_empty() {
            owned.push(Owned { item: Item::new(resource.clone(), meta, Value::Null), tracked });
        }
    };
    let unlisted = scan(&preview.cluster, &preview.mapper, scope, visit).await?;
    owned.sort_by_cached_key(|owned| ObjectId::new(&owned.item.resource, &owned.item.meta));
    let mut by_owner: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, Owned { item, tracked }) in owned.iter().enumerate() {
        let sought = tracked.iter().flat_map(|(_, queries)| queries).filter_map(|query| match query {
            OwnerQuery::Named { name, .. } | OwnerQuery::Declared { name, .. } => Some(name.as_str()),
            OwnerQuery::Labelled { .. } => Some(""),
            _ => None,
        });
        let keys: HashSet<&str> =
            item.meta.owner_references.iter().map(|owner| owner.uid.as_str()).chain(sought).collect();
        for key in keys {
            by_owner.entry(key).or_default().push(index);
        }
    }
    let mut tree =
        Tree { owned: &owned, by_owner, mapper: &preview.mapper, batch, going: HashSet::from([&*root.meta.uid]) };
    let mut nodes = tree.below(root, MAX_DEPTH).await;
    tree.drop_repeats(&mut nodes);
    Ok((nodes, unlisted))
}

fn tracked_by(dependent: &Dependent<'_>) -> Option<(Arc<Rule>, Vec<OwnerQuery>)> {
    dependent.stored.tracking.as_ref().filter(|record| record.seen && dependent.object.owner_references.is_empty())?;
    let rule = dependent.recorded_rule().filter(|rule| rule.acts())?.clone();
    Some((rule, dependent.acting().into_iter().flat_map(|matched| matched.queries().cloned()).collect()))
}

impl<'a> Tree<'a> {
    async fn below(&mut self, owner: &'a Item, depth: usize) -> Vec<Node> {
        let keys = [&*owner.meta.uid, &*owner.meta.name, ""];
        let mut indices: Vec<usize> = keys.iter().filter_map(|key| self.by_owner.get(key)).flatten().copied().collect();
        indices.sort_unstable();
        indices.dedup();
        let mut nodes = Vec::new();
        for owned in indices.into_iter().map(|index| &self.owned[index]).filter(|_| depth > 0) {
            let item = &owned.item;
            if self.going.contains(&*item.meta.uid) {
                continue;
            }
            let Some((goes, why)) = self.fate(owned, owner).await else { continue };
            let mut dependents = Vec::new();
            if goes {
                self.going.insert(&item.meta.uid);
                dependents = Box::pin(self.below(item, depth - 1)).await;
            }
            nodes.push(Node { object: ObjectId::new(&item.resource, &item.meta), goes, why, dependents });
        }
        nodes
    }

    /// An object with several owners seemed to stay until the last of them was reached.
    fn drop_repeats(&self, nodes: &mut Vec<Node>) {
        let going = self.owned.iter().filter(|owned| self.going.contains(&*owned.item.meta.uid));
        let going: Vec<ObjectId> = going.map(|owned| ObjectId::new(&owned.item.resource, &owned.item.meta)).collect();
        let mut pending = vec![nodes];
        while let Some(nodes) = pending.pop() {
            nodes.retain(|node| node.goes || going.binary_search(&node.object).is_err());
            pending.extend(nodes.iter_mut().map(|node| &mut node.dependents));
        }
    }

    /// Whether the object goes with this owner, and why. None if it is not this owner's.
    async fn fate(&self, Owned { item, tracked }: &Owned, owner: &Item) -> Option<(bool, String)> {
        let (meta, mut guards) = (&item.meta, Vec::new());
        let how = if let Some((rule, queries)) = tracked {
            let (own, others): (Vec<_>, Vec<_>) =
                queries.iter().partition(|query| query.finds(&owner.resource, &owner.meta, self.mapper));
            own.first()?;
            guards.extend(others.into_iter().filter(|query| !matches!(query, OwnerQuery::UsedBy(_))).cloned());
            let when = match own[0] {
                OwnerQuery::Labelled { .. } => "after the last with these labels",
                _ => "afterwards",
            };
            format!("collected {} {when}, by rule {}", duration::format(rule.owner_gone_for), rule.name)
        } else {
            meta.owner_references.iter().find(|reference| reference.uid == owner.meta.uid)?;
            let others = meta.owner_references.iter().filter(|other| !self.going.contains(&*other.uid));
            guards.extend(others.map(|other| OwnerQuery::exact(other, &meta.namespace)));
            let stored = OwnershipAnnotations::of(meta);
            stored.attached(meta).map(|_| "by the reference that Orderly set".to_owned()).unwrap_or_default()
        };
        // Kubernetes asks nothing before it deletes by anyone else's reference.
        if !how.is_empty() {
            if let Some(why) = left_alone::kept(meta) {
                return Some((false, format!("stays: {why}")));
            }
            let target = Target::new(item.kind(), meta);
            guards.extend(
                usage::can_be_mentioned(item.kind()).then(|| OwnerQuery::InUse(target, Some(owner.meta.uid.clone()))),
            );
        }
        for query in guards {
            match (self.batch.ask(&query).await, &query) {
                (OwnerState::Present(found), OwnerQuery::InUse(..)) => {
                    return Some((false, format!("stays while {} uses it", found.what)));
                }
                (OwnerState::Present(found), _) => return Some((false, format!("stays: {} owns it too", found.what))),
                (OwnerState::Unknown(failure), _) if !failure.not_installed => {
                    return Some((false, format!("may stay: {}", failure.of(&query))));
                }
                _ => {}
            }
        }
        Some((true, how))
    }
}

/// `home` is the namespace that goes without saying.
pub fn write(nodes: &[Node], home: &str, indent: &str, page: &mut Page) {
    for (index, node) in nodes.iter().take(MAX_SHOWN).enumerate() {
        let (branch, stem) = if index + 1 == nodes.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        let Node { object, why, .. } = node;
        let place = if object.namespace == home || object.namespace.is_empty() {
            ""
        } else {
            &format!(" in {}", object.namespace)
        };
        let why = if why.is_empty() { "" } else { &format!("  ({why})") };
        page.line(format!("{indent}{branch}{}{place}{why}", object.label()));
        write(&node.dependents, home, &format!("{indent}{stem}"), page);
    }
    if nodes.len() > MAX_SHOWN {
        page.line(format!("{indent}└─ and {} more (-o json has them all)", nodes.len() - MAX_SHOWN));
    }
}
