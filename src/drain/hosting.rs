//! Reads what the rest of the cluster loses when a namespace goes.

use super::decide::hosting;
use crate::api::Resource;
use crate::inventory::Scope;
use crate::k8s::Cluster;
use crate::k8s::kinds::{MUTATING, VALIDATING};

/// These are only advice, so what cannot be read is passed over.
pub async fn hosting_warnings(cluster: &Cluster, namespace: &str) -> Vec<String> {
    let list = async |resource: &Resource| cluster.list(resource, &Scope::all()).await.unwrap_or_default();
    let (services, mutating, validating) =
        tokio::join!(cluster.remote_api_services(), list(&MUTATING), list(&VALIDATING));
    hosting::warnings(namespace, &services.unwrap_or_default(), &[mutating, validating].concat())
}
