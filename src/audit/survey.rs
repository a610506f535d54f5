//! The scan that `audit` and `suggest` share.

use std::sync::Arc;

use serde_json::Value;

use super::leaks::survey::{Survey, is_unmanaged};
use crate::api::{Meta, Resource, Unlisted, keys};
use crate::commands::common::preview::Preview;
use crate::commands::common::scan::{self, scan_some_whole};
use crate::k8s::Result;
use crate::ownership::decide::Dependent;

/// Fills the survey. `visit` sees each object too, with its body if `reads_whole`, which must cover what the survey needs.
pub async fn take(
    survey: &mut Survey,
    preview: &Preview,
    namespace: Option<&str>,
    reads_whole: fn(&Resource) -> bool,
    mut visit: impl FnMut(&Arc<Resource>, &Dependent<'_>, &Value),
) -> Result<Vec<Unlisted>> {
    let (namespaces, Preview { cluster, mapper, own_namespace, .. }) = (preview.namespaces(namespace).await, preview);
    let note = |resource: &Arc<Resource>, meta: Meta, body: &Value| {
        if meta.namespace == *own_namespace && meta.labels.contains_key(keys::SAVED) {
            return;
        }
        let dependent = preview.env(namespaces.get(&meta.namespace)).dependent(&resource.kind, &meta);
        // The rule that tracks it may be one that the caller cannot read.
        let has_rule = dependent.matches.iter().any(|matched| !matched.candidates.is_empty())
            || (preview.is_partial && meta.annotations.contains_key(keys::TRACKING));
        survey.note(resource, &meta, body, !has_rule && is_unmanaged(resource, &meta, own_namespace), mapper);
        visit(resource, &dependent, body);
    };
    let unlisted = scan_some_whole(cluster, mapper, namespace, reads_whole, note).await?;
    preview.warn_if_partial();
    let is_listed = |resource: &&Arc<Resource>| unlisted.iter().all(|kind| kind.resource != **resource);
    survey.finish(scan::kinds(mapper, namespace).into_iter().filter(is_listed).cloned());
    Ok(unlisted)
}
