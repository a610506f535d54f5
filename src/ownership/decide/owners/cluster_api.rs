//! The Secrets that `clusterctl move` takes along by their name. It skips any that has an owner reference.

use super::OwnerQuery;
use crate::api::{GroupKind, Meta, NotServed, RestMapper, TypeRef};

/// What follows the Cluster's name.
const PURPOSES: [&str; 6] = ["-kubeconfig", "-ca", "-etcd", "-sa", "-proxy", "-apiserver-etcd-client"];

fn clusters() -> TypeRef {
    TypeRef::new("cluster.x-k8s.io/v1beta1", "Cluster")
}

pub fn is_installed(mapper: &RestMapper) -> bool {
    mapper.resolve(&clusters()) != Err(NotServed::NotInstalled)
}

/// The Cluster that the object would move with.
pub fn cluster_of(kind: &GroupKind, object: &Meta, mapper: &RestMapper) -> Option<OwnerQuery> {
    let name = PURPOSES.iter().find_map(|purpose| object.name.strip_suffix(purpose))?;
    (kind.is("", "Secret") && is_installed(mapper)).then(|| OwnerQuery::named(clusters(), &object.namespace, name))
}
