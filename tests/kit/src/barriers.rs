//! Waits that show that a controller has had its turn, for tests that it did nothing.
//!
//! Each writes a marker that the controller must act on, and returns once it has.

use serde_json::json;

use crate::{Api, Namespace, Object, SYSTEM_NAMESPACE, unique};

impl Api {
    /// Waits until Kubernetes' garbage collector has acted on a dangling reference that is made now.
    #[track_caller]
    pub fn flush_garbage(&self) {
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "none", "uid": unique("none")});
        self.make_with("limitrange/garbage", json!({"metadata": {"ownerReferences": [owner]}}));
        self.wait_gone("limitrange/garbage");
    }

    /// Waits until Orderly knows that no release has a cleanup. Until then, the API server asks about every one.
    #[track_caller]
    pub fn wait_releases_known(&self) {
        self.wait_for("validatingwebhookconfiguration/orderly", |configuration| {
            configuration.items("/webhooks").iter().all(|webhook| webhook["name"] != "release.orderly.dev")
        });
    }
}

impl Namespace {
    /// Waits until Orderly has acted on the namespace as it is now, whether or not it is draining.
    #[track_caller]
    pub fn wait_reconciled(&self) {
        if self.find(&self.teardown()).is_none() {
            return self.run_control_drain();
        }
        // A reconcile stores its status before it acts. Only the next one shows that it has finished.
        for _ in 0..2 {
            self.wait_status_rewritten();
        }
    }

    /// Drains a new namespace. A drain of this one would have begun earlier.
    #[track_caller]
    fn run_control_drain(&self) {
        let control = self.namespace("control");
        control.finalized("widget/control");
        control.start_teardown();
        control.wait_for("widget/control", Object::is_deleting);
        control.wait_reconciled();
        control.patch("widget/control", "metadata: {finalizers: []}");
    }

    /// Overwrites the Teardown's message, which every reconcile works out anew.
    #[track_caller]
    fn wait_status_rewritten(&self) {
        let (target, marker) = (self.teardown(), unique("marker"));
        let teardown = self.wait_for(&target, |teardown| !teardown.phase().is_empty());
        assert!(!teardown.phase().starts_with("Completed"), "the namespace is gone: {teardown:#}");
        let orderly = self.within(SYSTEM_NAMESPACE).as_service_account("orderly");
        orderly.patch(&format!("{target}/status"), json!({"status": {"message": marker}}));
        if teardown["spec"]["action"] == "Cancel" {
            // A cancelled drain is reconciled only once a minute, or when a policy changes.
            self.policy("{}");
        }
        self.wait_for(&target, |teardown| teardown["status"]["message"] != marker);
    }
}
