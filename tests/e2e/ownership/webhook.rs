//! Somebody else's admission webhook, for one namespace.

use crate::support::*;

pub struct Webhook {
    api: Api,
    configuration: String,
    pub server: Server,
}

impl Webhook {
    /// `review` is given each admission request, and allows it or says why not.
    pub fn start(
        ns: &Namespace,
        operation: &str,
        resource: &str,
        review: impl Fn(&Value) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        let server = Server::https(move |request| {
            let verdict = review(&request.json()["request"]);
            request.admit(json!({"allowed": verdict.is_ok(), "status": {"message": verdict.err()}}))
        });
        let webhook = json!({
            "name": "other.test.orderly.dev",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": 30,
            "clientConfig": server.client_config(),
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
            "rules": [{"operations": [operation], "apiGroups": [""], "apiVersions": ["v1"], "resources": [resource]}],
        });
        let configuration = ns.make_with(&format!("mutatingwebhookconfiguration/{ns}"), json!({"webhooks": [webhook]}));
        ns.wait_webhooks();
        Self { api: Api::clone(ns), configuration: configuration.id(), server }
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        self.api.try_delete(&self.configuration).check().ok();
    }
}
