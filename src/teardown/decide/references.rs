//! Which objects name which others: by a policy's `references`, or by the convention of `…Ref` fields.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::TypedObjectReference;

use super::graph::Edge;
use super::policy::{Policies, Reference};
use crate::api::Item;
use crate::api::builtin::{spec_of, view};
use crate::util::field_path::{each_field, one_or_many};
use crate::util::text;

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
    let mut named: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, item) in items.iter().enumerate() {
        named.entry(&item.meta.name).or_default().push(index);
    }
    let mut edges = Vec::new();
    for (from, item) in items.iter().enumerate().filter(|(_, item)| !item.meta.finalizers.is_empty()) {
        each_field(spec_of(&item.body), &mut |key, value| {
            let Some(stem) = key.strip_suffix("Ref").or_else(|| key.strip_suffix("Refs")) else { return };
            for TypedObjectReference { kind, name, namespace, .. } in one_or_many(value).iter().map(view) {
                let is_local =
                    namespace.is_none_or(|namespace| namespace.is_empty() || namespace == item.meta.namespace);
                let Some(namesakes) = named.get(name.as_str()).filter(|_| is_local) else { continue };
                let why: Arc<str> = format!("which refers to it in {}", text::excerpt(key, 60)).into();
                let targets = meant(items, namesakes, stem, &kind);
                edges.extend(targets.into_iter().map(|to| Edge { from, to, why: why.clone() }));
            }
        });
    }
    edges
}

/// Objects of several kinds often share a name. The reference's `kind` tells them apart, or else its field's name.
fn meant(items: &[Item], namesakes: &[usize], stem: &str, kind: &str) -> Vec<usize> {
    let of_kind = |fits: &dyn Fn(&str) -> bool| -> Vec<usize> {
        namesakes.iter().copied().filter(|index| fits(&items[*index].kind().kind.to_lowercase())).collect()
    };
    if !kind.is_empty() {
        return of_kind(&|candidate| candidate.eq_ignore_ascii_case(kind));
    }
    let stem = stem.to_lowercase();
    let exact = of_kind(&|kind| stem.ends_with(kind));
    if !exact.is_empty() {
        return exact;
    }
    let hinted = of_kind(&|kind| stem.contains(kind) || kind.ends_with(&stem));
    let means_built_in = ["secret", "configmap", "serviceaccount"].iter().any(|kind| stem.contains(kind));
    if hinted.is_empty() && !means_built_in { namesakes.to_vec() } else { hinted }
}
