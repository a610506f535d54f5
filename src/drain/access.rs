//! Reads and edits the RoleBindings that give people access to a draining namespace.

use serde_json::json;

use super::decide::step::access::{self, Revocation};
use crate::api::{Item, User};
use crate::k8s::kinds::ROLE_BINDINGS;
use crate::k8s::{Cluster, Result};

pub async fn revocations<'a>(
    cluster: &Cluster,
    namespace: &str,
    requester: &User,
    items: &'a [Item],
) -> Result<Vec<Revocation<'a>>> {
    let mut all = Vec::new();
    for binding in cluster.bindings(namespace).await? {
        let Some(revocation) = access::revocation(&binding, requester, items) else { continue };
        let role = cluster.role_of(&binding).await?;
        all.extend((!role.is_some_and(|role| access::is_for_cleanup(&role, items))).then_some(revocation));
    }
    Ok(all)
}

pub async fn edit(cluster: &Cluster, Revocation { item, resource_version, kept }: &Revocation<'_>) -> Result<()> {
    let at = ROLE_BINDINGS.at(&item.meta.namespace, &item.meta.name);
    cluster.merge_metadata(at, resource_version, json!({"subjects": kept})).await
}
