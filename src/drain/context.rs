//! What the webhooks and controllers of drains and holds share on one replica.

use std::sync::Arc;

use super::decide::TeardownMode;
use crate::admission::Signer;
use crate::api::{HeldDeletion, Teardown};
use crate::inventory::{Discovery, Store};
use crate::k8s::Cluster;

#[derive(Clone)]
pub struct Context {
    /// A controller's refuses to write once the Lease may have been lost. A webhook's is that of the review thread.
    pub cluster: Cluster,
    pub discovery: Arc<Discovery>,
    pub own_namespace: String,
    pub mode: TeardownMode,
    /// The reach of release drains and of holds.
    pub uninstalls: TeardownMode,
    pub may_impersonate: bool,
    pub signer: Signer,
    /// Every replica watches these kinds, so that a review needs no read of them.
    pub releases: Store<Option<Teardown>>,
    pub held_deletions: Store<Option<HeldDeletion>>,
}

impl Context {
    pub fn with_cluster(&self, cluster: Cluster) -> Self {
        Self { cluster, ..self.clone() }
    }
}
