//! Rules, policies and presets, applied and then awaited until they are in force.

use std::fs;

use serde_json::{Value, json};

use crate::{
    api::Api,
    namespace::Namespace,
    object::{Manifest, Object, merged},
    port::Port,
    sandbox::{repository, unique},
    wait::eventually,
};

const RULE: &str = "OwnershipRule";
const POLICY: &str = "TeardownPolicy";

/// The documents of `manifests/presets/NAME.yaml`, as an array.
pub fn preset(name: &str) -> Value {
    let path = repository(&format!("manifests/presets/{name}.yaml"));
    let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
    text.documents().into()
}

/// A document with no `kind` is taken as the spec of one.
fn complete(kind: &str, document: Value) -> Value {
    if document.get("kind").is_some() {
        return document;
    }
    let metadata = json!({"name": unique(&kind.to_lowercase())});
    json!({"apiVersion": "orderly.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": document})
}

impl Api {
    /// Applies rules and policies as they are, for the whole cluster, and waits until they are in
    /// force. On the shared cluster, use the methods of a `Namespace` instead.
    #[track_caller]
    pub fn install(&self, manifest: impl Manifest) {
        let stored: Vec<_> = manifest.documents().iter().map(|document| self.apply(document)).collect();
        for object in &stored {
            self.wait_ready(&object.id());
        }
        self.wait_webhooks();
    }

    /// Waits until the current generation of `ownershiprule/NAME` or `teardownpolicy/NAME` is Ready.
    /// After an edit to a rule, follow it with `wait_webhooks`.
    #[track_caller]
    pub fn wait_ready(&self, target: &str) -> Value {
        self.wait_for(target, |object| {
            object["status"]["observedGeneration"] == object["metadata"]["generation"]
                && object.condition("Ready")["status"] == "True"
        })
    }

    /// Waits until the API server acts on every webhook configuration written so far.
    ///
    /// It learns of them in order, from a watch. So once it acts on a marker written now, it knows
    /// the earlier ones too.
    #[track_caller]
    pub fn wait_webhooks(&self) {
        let closed = Port::claim();
        for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
            let name = unique("marker");
            let webhook = json!({
                "name": "marker.test.orderly.dev",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": {"url": format!("https://{closed}")},
                "objectSelector": {"matchLabels": {"marker": name}},
                "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["limitranges"]}],
            });
            let marker = format!("{kind}/{name}");
            self.make_with(&marker, json!({"webhooks": [webhook]}));
            let metadata = json!({"namespace": "default", "labels": {"marker": name}});
            let probe = merged(self.object("limitrange/marker"), json!({"metadata": metadata}));
            eventually("the API server calls the marker", || {
                self.dry_create(&probe).text.contains("marker.test.orderly.dev")
            });
            self.delete(&marker);
        }
    }
}

/// These confine what they install to the namespace, under the name `NAMESPACE-NAME`.
impl Namespace {
    /// Installs a rule, given whole or as its spec alone, and returns its name.
    #[track_caller]
    pub fn rule(&self, rule: impl Manifest) -> String {
        self.install_confined(complete(RULE, rule.document())).remove(0)
    }

    /// Installs a policy, given whole or as its spec alone, and returns its name.
    #[track_caller]
    pub fn policy(&self, policy: impl Manifest) -> String {
        self.install_confined(complete(POLICY, policy.document())).remove(0)
    }

    /// Installs a preset, and returns the names of its rules and policies.
    #[track_caller]
    pub fn preset(&self, name: &str) -> Vec<String> {
        self.install_confined(preset(name))
    }

    /// The same, with each of the collector's periods cut to `period`, such as `"2s"`.
    #[track_caller]
    pub fn quick_preset(&self, name: &str, period: &str) -> Vec<String> {
        let mut documents = preset(name).documents();
        for rule in documents.iter_mut().filter(|document| document["kind"] == RULE) {
            let collect = &mut rule["spec"]["collect"];
            collect["ownerGoneFor"] = json!(period);
            // Adding this one would make the rule delete what the preset only reports.
            if let Some(never_owned_for) = collect.get_mut("neverOwnedFor") {
                *never_owned_for = json!(period);
            }
        }
        self.install_confined(Value::from(documents))
    }

    /// Installs whole rules and policies, and returns their names.
    #[track_caller]
    pub fn install_confined(&self, manifest: impl Manifest) -> Vec<String> {
        let documents: Vec<_> = manifest.documents().into_iter().map(|document| self.confine(document)).collect();
        let names = documents.iter().map(|document| document.name().to_owned()).collect();
        self.install(Value::from(documents));
        names
    }

    /// Confines a rule, a rule's spec or a policy without applying it: for one that will be refused,
    /// or will not become Ready.
    #[track_caller]
    pub fn confine(&self, manifest: impl Manifest) -> Value {
        let document = complete(RULE, manifest.document());
        let selector = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.name}}});
        let spec = if document["kind"] == RULE { json!({"match": selector}) } else { selector };
        let name = format!("{self}-{}", document.name());
        let document = merged(document, json!({"metadata": {"name": name}, "spec": spec}));
        self.confined.lock().push(self.path(&document.id()));
        document
    }
}
