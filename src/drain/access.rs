//! Reads and edits the RoleBindings that give people access to a draining namespace.

use serde_json::json;

use super::decide::access::{self, Revocation};
use crate::api::{Item, User};
use crate::inventory::Scope;
use crate::k8s::kinds::{CLUSTER_ROLES, ROLE_BINDINGS, ROLES};
use crate::k8s::{Cluster, Result};
use crate::relations::rbac::{Binding, Role};

pub async fn revocations<'a>(
    cluster: &Cluster,
    namespace: &str,
    requester: &User,
    items: &'a [Item],
) -> Result<Vec<Revocation<'a>>> {
    let mut all = Vec::new();
    for binding in cluster.list::<Binding>(&ROLE_BINDINGS, &Scope::within(namespace)).await? {
        let Some(revocation) = access::revocation(&binding, requester, items) else { continue };
        let (home, name) = binding.role();
        let role: Option<Role> =
            cluster.get(if home.is_empty() { CLUSTER_ROLES.named(name) } else { ROLES.at(home, name) }).await?;
        all.extend((!role.is_some_and(|role| access::is_for_cleanup(&role, items))).then_some(revocation));
    }
    Ok(all)
}

pub async fn edit(cluster: &Cluster, Revocation { item, resource_version, kept }: &Revocation<'_>) -> Result<()> {
    cluster
        .merge_metadata(
            ROLE_BINDINGS.at(&item.meta.namespace, &item.meta.name),
            resource_version,
            json!({"subjects": kept}),
        )
        .await
}
