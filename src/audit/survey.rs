//! The scan that `audit` and `suggest` share.

use std::sync::Arc;

use serde_json::Value;

use super::leaks::survey::{Survey, is_unmanaged, reads_whole};
use crate::api::{Meta, Resource, RestMapper, Unlisted, keys};
use crate::cmdutil::scan::{self, scan_some_whole};
use crate::k8s::{Cluster, Result};
use crate::ownership::commands::rules::{Loaded, namespaces};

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
        let dependent = rules.env(namespaces.get(&meta.namespace)).dependent(&resource.kind, meta);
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
