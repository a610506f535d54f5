//! Somebody else's validating webhook, for one namespace.

use crate::support::*;

/// Unregisters the webhook when dropped.
#[must_use = "the webhook goes when this is dropped"]
pub struct Hook {
    api: Api,
    configuration: String,
    server: Option<Server>,
}

impl Hook {
    /// Is asked about `calls`, such as `"DELETE widgets"`. It refuses with the message that `judge`
    /// returns for the review's request, and allows if there is none.
    pub fn judging(
        ns: &Namespace,
        calls: &str,
        judge: impl Fn(&Value) -> Option<&'static str> + Send + Sync + 'static,
    ) -> Self {
        let server = Server::https(move |request| {
            let refusal = judge(&request.json()["request"]);
            request.admit(json!({"allowed": refusal.is_none(), "status": {"code": 403, "message": refusal}}))
        });
        Self::register(ns, "guard.test.orderly.dev", calls, &server.client_config(), Some(server))
    }

    /// Fails closed, and its Service is gone.
    pub fn dead(ns: &Namespace, name: &str, calls: &str) -> Self {
        Self::register(ns, name, calls, &json!({"service": {"namespace": ns.name, "name": "uninstalled"}}), None)
    }

    fn register(ns: &Namespace, name: &str, calls: &str, client: &Value, server: Option<Server>) -> Self {
        let (operation, resource) = calls.split_once(' ').unwrap();
        let mut webhook = json!({
            "name": name,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "clientConfig": client,
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
            "rules": [{"operations": [operation], "apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource]}],
        });
        if resource.starts_with("teardowns") {
            webhook["objectSelector"] = json!({"matchLabels": {"orderly.dev/namespace": ns.name}});
        }
        let configuration = format!("validatingwebhookconfiguration/{}", unique("hook"));
        ns.make_with(&configuration, json!({"webhooks": [webhook]}));
        ns.wait_webhooks();
        Self { api: Api::clone(ns), configuration: ns.path(&configuration), server }
    }

    /// How many requests it has been asked about, dry runs aside.
    pub fn calls(&self) -> usize {
        let requests = self.server.iter().flat_map(Server::requests);
        requests.filter(|request| !is_dry_run(&request.json()["request"])).count()
    }
}

impl Drop for Hook {
    fn drop(&mut self) {
        self.api.request("DELETE", &self.configuration, &Value::Null).check().ok();
    }
}

pub fn is_dry_run(request: &Value) -> bool {
    request["dryRun"] == true
}
