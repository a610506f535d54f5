//! The scan that `audit` and `suggest` share.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::rules::Loaded;
use crate::api::{Meta, Resource, RestMapper, Unlisted, keys};
use crate::cmdutil::scan::{self, scan_some_whole};
use crate::inventory::Scope;
use crate::k8s::kinds::NAMESPACES;
use crate::k8s::{Cluster, Result};
use crate::ownership::decide::Dependent;
use crate::ownership::decide::leaks::survey::{Survey, is_unmanaged, reads_whole};

/// By name. Empty if no rule needs them, or the caller may not read them.
pub async fn namespaces(cluster: &Cluster, rules: &Loaded, namespace: Option<&str>) -> HashMap<String, Meta> {
    let found = match namespace {
        _ if rules.rule_set.entries().is_empty() => Ok(Vec::new()),
        Some(name) => cluster.meta(NAMESPACES.named(name)).await.map(Vec::from_iter),
        None => cluster.metas(&NAMESPACES, &Scope::all()).await,
    };
    found.into_iter().flatten().map(|meta| (meta.name.clone(), meta)).collect()
}

/// Fills the survey. `visit` sees each object too.
pub async fn take(
    survey: &mut Survey,
    cluster: &Cluster,
    mapper: &RestMapper,
    rules: &Loaded,
    namespace: Option<&str>,
    mut visit: impl FnMut(&Arc<Resource>, Meta),
) -> Result<Vec<Unlisted>> {
    let namespaces = namespaces(cluster, rules, namespace).await;
    let has_rule = |resource: &Resource, meta: &Meta| {
        let matched = rules.rule_set.matching(&resource.kind, meta);
        let dependent = Dependent::new(&resource.kind, meta, &matched, rules.env(namespaces.get(&meta.namespace)));
        // The rule that tracks it may be one that the caller cannot read.
        dependent.matches.iter().any(|matched| !matched.candidates.is_empty())
            || (rules.is_partial && meta.annotations.contains_key(keys::TRACKING))
    };
    let note = |resource: &Arc<Resource>, meta: Meta, body: &Value| {
        if meta.namespace != rules.own_namespace || !meta.labels.contains_key(keys::SAVED) {
            let is_ownerless = is_unmanaged(resource, &meta, &rules.own_namespace) && !has_rule(resource, &meta);
            survey.note(resource, &meta, body, is_ownerless, mapper);
            visit(resource, meta);
        }
    };
    let unlisted = scan_some_whole(cluster, mapper, namespace, reads_whole, note).await?;
    rules.warn_if_partial();
    let is_listed = |resource: &&Arc<Resource>| unlisted.iter().all(|kind| kind.resource != **resource);
    survey.finish(scan::kinds(mapper, namespace).into_iter().filter(is_listed).cloned());
    Ok(unlisted)
}
