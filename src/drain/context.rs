//! What the webhooks and controllers of drains and holds share on one replica.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::Arc;

use tokio::sync::watch;

use super::Reader;
use crate::admission::Signer;
use crate::api::{GroupKind, HeldDeletion, Resource, Teardown, WebhookConfiguration};
use crate::inventory::Store;
use crate::k8s::Cluster;

#[derive(Clone)]
pub struct Context {
    /// A controller's cluster refuses to write once the Lease may have been lost. A webhook's is the review thread's.
    pub reader: Reader,
    pub may_impersonate: bool,
    pub signer: Signer,
    /// Every replica watches these kinds, so that a review needs no read of them.
    pub releases: Store<Option<Teardown>>,
    pub held_deletions: Store<Option<HeldDeletion>>,
    pub validating: Store<WebhookConfiguration>,
    /// Only the leader knows these two.
    pub carriers: watch::Sender<Carriers>,
    pub held_kinds: watch::Sender<BTreeSet<GroupKind>>,
}

impl Context {
    pub fn with_cluster(&self, cluster: Cluster) -> Self {
        Self { reader: Reader { cluster, ..self.reader.clone() }, ..self.clone() }
    }
}

impl Deref for Context {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.reader
    }
}

/// What would take a protected object or a cleanup with it.
#[derive(Clone, Default, PartialEq)]
pub struct Carriers {
    /// Of protected objects, by UID.
    pub owners: BTreeMap<String, Arc<Resource>>,
    /// Of protected objects, by name.
    pub releases: BTreeSet<String>,
    /// All the releases that could be drained or refused, by name.
    pub with_cleanups: BTreeSet<String>,
    /// False until a new leader has listed every kind.
    pub is_known: bool,
}
