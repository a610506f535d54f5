//! Reads bindings and roles. An empty namespace stands for the cluster-scoped kinds.

use super::scope::Scope;
use crate::k8s::kinds::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES};
use crate::k8s::{Cluster, Result};
use crate::relations::rbac::{Binding, Rbac, Role};

impl Cluster {
    pub async fn bindings(&self, namespace: &str) -> Result<Vec<Binding>> {
        let resource = if namespace.is_empty() { &CLUSTER_ROLE_BINDINGS } else { &ROLE_BINDINGS };
        self.list(resource, &Scope::within(namespace)).await
    }

    pub async fn role_of(&self, binding: &Binding) -> Result<Option<Role>> {
        let (namespace, name) = binding.role();
        self.get(if namespace.is_empty() { CLUSTER_ROLES.named(name) } else { ROLES.at(namespace, name) }).await
    }

    /// All that applies in the namespace: its own, and the cluster's.
    pub async fn rbac(&self, namespace: &str) -> Result<Rbac> {
        let (all, local) = (Scope::all(), Scope::within(namespace));
        let (mut roles, mut bindings) = tokio::try_join!(self.list(&CLUSTER_ROLES, &all), self.bindings(""))?;
        if !namespace.is_empty() {
            let local = tokio::try_join!(self.list::<Role>(&ROLES, &local), self.bindings(namespace))?;
            roles.extend(local.0);
            bindings.extend(local.1);
        }
        Ok(Rbac { roles, bindings })
    }
}
