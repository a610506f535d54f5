//! Which objects name which others: by a policy's `references`, or by conventions such as `…Ref` fields.

use std::collections::HashMap;
use std::sync::Arc;

use super::finalizers::third_party;
use super::graph::Edge;
use super::inventory::Inventory;
use super::policy::{Policies, Reference};
use crate::api::Item;
use crate::api::details::Mention;

/// Each edge goes from the referring item to the item that it names.
pub fn by_policy(items: &[Item], policies: &Policies) -> Vec<Edge> {
    let mut edges = Vec::new();
    for policy in &policies.selected {
        for reference in &policy.references {
            let why: Arc<str> = format!("which names it in {} (policy {})", reference.field, policy.name).into();
            let named = index_by_name(items, reference);
            for (from, item) in items.iter().enumerate().filter(|(_, item)| reference.from.matches(item.kind())) {
                let found = reference.path.strings(&item.body).into_iter().filter_map(|name| named.get(name)).flatten();
                edges.extend(found.map(|to| Edge { from, to: *to, why: why.clone() }));
            }
        }
    }
    edges
}

fn index_by_name<'a>(items: &'a [Item], reference: &Reference) -> HashMap<&'a str, Vec<usize>> {
    let mut named: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, item) in items.iter().enumerate().filter(|(_, item)| reference.to.matches(item.kind())) {
        let names = reference.to_path.as_ref().map(|path| path.strings(&item.body)).filter(|names| !names.is_empty());
        for name in names.unwrap_or_else(|| vec![&item.meta.name]) {
            named.entry(name).or_default().push(index);
        }
    }
    named
}

/// `…Ref: {name}` and `…Refs: [{name}]`, at any depth of the specs of objects with finalizers.
pub fn in_specs(items: &[Item]) -> Vec<Edge> {
    let ordering =
        links(items).filter(|link| link.mention.is_reference && !items[link.from].meta.finalizers.is_empty());
    let mut reasons: HashMap<&str, Arc<str>> = HashMap::new();
    let mut why =
        |field| reasons.entry(field).or_insert_with(|| format!("which refers to it in {field}").into()).clone();
    ordering.map(|Link { from, to, mention, .. }| Edge { from, to, why: why(&*mention.field) }).collect()
}

/// A mention, and an item that it can mean.
pub struct Link<'a> {
    pub from: usize,
    pub to: usize,
    pub mention: &'a Mention,
    /// The mention gives that item's kind, or its field is named after it.
    pub fits: bool,
}

impl Link<'_> {
    /// In either form: `storeRef: {name: a}` or `storeRef: a`.
    pub fn is_ref(&self) -> bool {
        self.mention.field.ends_with("Ref") || self.mention.field.ends_with("Refs")
    }

    /// Objects of one application often share a name, so between vendors the kind must fit too.
    pub fn is_use(&self, items: &[Item]) -> bool {
        self.from != self.to && (self.fits || vendor(&items[self.from]) == vendor(&items[self.to]))
    }
}

pub fn links(items: &[Item]) -> impl Iterator<Item = Link<'_>> {
    let mut named: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, item) in items.iter().enumerate() {
        named.entry(&item.meta.name).or_default().push(index);
    }
    let mentions =
        items.iter().enumerate().flat_map(|(from, item)| item.details.mentions.iter().map(move |m| (from, m)));
    mentions.flat_map(move |(from, mention)| {
        let (targets, fits) = meant(items, named.get(&*mention.name).map_or(&[], Vec::as_slice), mention);
        targets.into_iter().map(move |to| Link { from, to, mention, fits })
    })
}

impl Inventory {
    /// Whether another object refers to this one, or names it. The inventory must be thorough.
    pub fn is_named_by_others(&self, item: &Item) -> bool {
        links(&self.items).any(|link| self.items[link.to].meta.uid == item.meta.uid && link.is_use(&self.items))
    }
}

/// Objects of several kinds often share a name. The reference's `kind` tells them apart, or else its field's name.
fn meant(items: &[Item], namesakes: &[usize], mention: &Mention) -> (Vec<usize>, bool) {
    let of_kind = |fits: &dyn Fn(&str) -> bool| -> Vec<usize> {
        namesakes.iter().copied().filter(|index| fits(&items[*index].kind().kind.to_lowercase())).collect()
    };
    if !mention.kind.is_empty() {
        return (of_kind(&|candidate| candidate.eq_ignore_ascii_case(&mention.kind)), true);
    }
    let stem = ["Ref", "Refs", "Name", "Names", "-name"].iter().find_map(|suffix| mention.field.strip_suffix(suffix));
    let (has_suffix, stem) = (stem.is_some(), stem.unwrap_or(&mention.field).to_lowercase().replace('-', ""));
    let stem = stem.replace("pvc", "persistentvolumeclaim");
    let exact = of_kind(&|kind| stem.ends_with(kind));
    if !exact.is_empty() {
        return (exact, true);
    }
    let hinted = of_kind(&|kind| stem.contains(kind) || kind.ends_with(&stem));
    let means_built_in = ["secret", "configmap", "serviceaccount"].iter().any(|kind| stem.contains(kind));
    if hinted.is_empty() && has_suffix && !means_built_in { (namesakes.to_vec(), false) } else { (hinted, true) }
}

/// The domain of a custom resource's API group, or of a built-in object's third-party finalizer.
pub fn vendor(item: &Item) -> &str {
    let finalizer = || third_party(&item.meta).next().and_then(|name| name.split('/').next());
    vendor_of_group(if item.resource.is_custom() { &item.kind().group } else { finalizer().unwrap_or_default() })
}

pub fn vendor_of_group(name: &str) -> &str {
    /// Many projects have a name under each of these.
    const SHARED: [&str; 6] = ["k8s.io", "x-k8s.io", "kubernetes.io", "github.io", "github.com", "co.uk"];
    let last = |labels: usize| name.rmatch_indices('.').nth(labels - 1).map_or(name, |(dot, _)| &name[dot + 1..]);
    if SHARED.contains(&last(2)) { last(3) } else { last(2) }
}
