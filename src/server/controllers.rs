//! What the holder of the Lease runs.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::watch;

use super::probe::Prober;
use crate::admission::registration::Registrar;
use crate::k8s::Cluster;
use crate::runtime::queue::changes;
use crate::runtime::tasks::endless;
use crate::{drain, holds, ownership};

pub struct Controllers {
    pub registrar: Registrar,
    pub ownership: ownership::Context,
    pub drain: drain::Context,
    pub prober: Arc<Prober>,
}

impl Controllers {
    /// Runs until it is dropped, which stops all that it started. All write through `cluster`.
    pub async fn run(&self, cluster: Cluster, last_led: Option<Timestamp>) {
        let ownership = ownership::Context { cluster: cluster.clone(), ..self.ownership.clone() };
        let drain = self.drain.with_cluster(cluster.clone());
        // What was known when this replica last led is out of date.
        drain.carriers.send_modify(|known| known.is_known = false);
        let (registering, mut registered) = watch::channel(None);
        let ownership::Context { rule_set, discovery, .. } = &self.ownership;
        let changed = [changes(rule_set), changes(&discovery.subscribe()), changes(&drain.carriers.subscribe())];
        let inputs = || (rule_set.borrow().clone(), discovery.cached());
        tokio::join!(
            endless("registration", self.registrar.run(&cluster, changed, inputs, registering)),
            endless("ownership", Box::pin(ownership::controller::run(ownership, last_led, registered.clone()))),
            endless("teardown", Box::pin(drain::controller::run(drain.clone()))),
            endless("holds", Box::pin(holds::controller::run(&drain))),
            endless("metadata", Box::pin(drain::metadata::run(&drain))),
            endless("probe", self.prober.monitor(&cluster, registered.wait_for(Option::is_some))),
        );
    }
}
