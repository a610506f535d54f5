//! What the holder of the Lease does. It meets the webhook only through Kubernetes objects.

mod ownership;
mod probe;
pub mod registration;
mod statuses;
mod teardown;

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::watch;

use crate::cluster::Cluster;
use crate::cluster::discovery::Discovery;
use crate::cluster::kinds::POLICIES;
use crate::cluster::owners::Owners;
use crate::cluster::watch::{Mirror, Scope};
use crate::decide::ownership::rulebook::Rulebook;
use crate::decide::teardown::reach::Reach;

#[derive(Clone)]
pub struct Context {
    /// Fenced: it stops writing when the Lease may have been lost.
    pub cluster: Cluster,
    pub discovery: Arc<Discovery>,
    pub owners: Arc<Owners>,
    pub rules: Mirror,
    pub rulebook: watch::Receiver<Arc<Rulebook>>,
    pub own_namespace: String,
    pub reach: Reach,
    /// When the Lease was last renewed before this replica took it.
    pub last_led: Option<Timestamp>,
}

/// Runs until it is dropped, which stops all that it started.
pub async fn run(context: Context, registrar: registration::Registrar) {
    let context = Arc::new(context);
    let policies = context.cluster.mirror(&POLICIES, &Scope::all());
    let (registering, registered) = watch::channel(None);
    let (counting, counts) = watch::channel(ownership::Progress::default());
    tokio::join!(
        registrar.run(&context, registering),
        ownership::run(context.clone(), counting),
        statuses::of_rules(&context, registered.clone(), counts),
        statuses::of_policies(&context, policies.clone()),
        teardown::run(context.clone(), policies),
        probe::run(&context, registered),
    );
}
