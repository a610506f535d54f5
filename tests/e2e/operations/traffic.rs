//! Requests that show every call that the API server could not make.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use super::{wait_called, widget_rule};
use crate::support::*;

pub struct Traffic {
    rounds: Arc<AtomicUsize>,
    _loops: [Background; 2],
}

impl Traffic {
    pub fn start(cluster: &Installation) -> (Namespace, Self) {
        let ns = cluster.namespace("traffic");
        ns.rule(merged(widget_rule(), "{mode: Deny, failurePolicy: Fail}"));
        ns.finalized("widget/a");
        wait_called(&ns);
        let rounds = Arc::new(AtomicUsize::new(0));

        // A failed call to the entry that enforces is a refusal, and one to the entry that adopts leaves no owner.
        let (api, counter) = (ns.within(&ns.name), rounds.clone());
        let creations = repeat(move || {
            assert_eq!(api.dry_create(api.object("secret/a")).ok().owners(), ["Widget/a"]);
            counter.fetch_add(1, Ordering::Relaxed);
        });
        // The entry with the secret path fails open, so a missed deletion is one that passes in silence.
        let (api, target) = (ns.within(&ns.name), ns.target());
        let deletions = repeat(move || {
            let reply = api.try_delete_with(&target, "dryRun: [All]");
            assert!(reply.code == 429 || (reply.is_ok() && !reply.warnings().is_empty()), "missed: {reply}");
        });
        (ns, Self { rounds, _loops: [creations, deletions] })
    }

    /// Lets a few more requests through, and fails if any has failed since the start.
    #[track_caller]
    pub fn finish(self) {
        let enough = self.rounds.load(Ordering::Relaxed) + 3;
        eventually("the traffic still flows", || self.rounds.load(Ordering::Relaxed) >= enough);
    }
}
