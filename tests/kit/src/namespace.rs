//! A namespace of one test's own.

use std::{fmt, ops::Deref, sync::OnceLock};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    api::{Api, JSON},
    http::{RUNTIME, Reply},
    object::{Manifest, Object},
    sandbox::unique,
    wait::eventually,
};

pub(crate) static SHARED_URL: OnceLock<String> = OnceLock::new();

/// The API with this namespace as its default. Displays as its name.
///
/// Dropping it deletes the rules and policies that were confined to it. The namespace itself stays
/// until the cluster stops, which is cheaper than deleting it. In the shared cluster, one that is stuck is let go.
pub struct Namespace {
    api: Api,
    pub name: String,
    pub uid: String,
    pub(crate) confined: Mutex<Vec<String>>,
    is_in_shared_cluster: bool,
}

impl Api {
    /// Creates a namespace with a unique name and a `default` service account.
    #[track_caller]
    pub fn namespace(&self, prefix: &str) -> Namespace {
        self.namespace_named(&unique(prefix), json!({}))
    }

    /// The same with an exact name, and fields merged in.
    #[track_caller]
    pub fn namespace_named(&self, name: &str, fields: impl Manifest) -> Namespace {
        self.make_with(&format!("namespace/{name}"), fields);
        let mut namespace = self.existing_namespace(name);
        namespace.is_in_shared_cluster = SHARED_URL.get().is_some_and(|url| url == self.url());
        namespace
    }

    /// A namespace that something else created.
    #[track_caller]
    pub fn existing_namespace(&self, name: &str) -> Namespace {
        let api = self.within(name);
        api.wait_for("serviceaccount/default", |_| true);
        let uid = self.get(&format!("namespace/{name}")).uid().to_owned();
        Namespace { api, name: name.into(), uid, confined: Mutex::default(), is_in_shared_cluster: false }
    }
}

impl Namespace {
    /// `namespace/NAME`.
    pub fn target(&self) -> String {
        format!("namespace/{self}")
    }

    /// `teardown/NAME`, whether or not there is one yet.
    pub fn teardown(&self) -> String {
        format!("teardown/{self}-{}", &self.uid[..8])
    }

    #[track_caller]
    pub fn is_active(&self) -> bool {
        self.find(&self.target()).is_some_and(|namespace| !namespace.is_deleting())
    }

    /// Whether any rule or policy has been confined to it.
    pub fn has_rules(&self) -> bool {
        !self.confined.lock().is_empty()
    }

    /// The text with placeholders for the names that differ between runs, ready for a snapshot.
    pub fn anonymize(&self, text: &str) -> String {
        text.replace(&self.uid[..8], "UID").replace(&self.name, "NAMESPACE")
    }

    /// Sends one DELETE of the namespace. During a drain it is held for up to 24 seconds.
    pub fn try_delete_namespace(&self) -> Reply {
        self.try_delete(&self.target())
    }

    /// The same from a client with little patience, which is held for 3 seconds at most.
    pub fn try_delete_namespace_briefly(&self) -> Reply {
        self.request("DELETE", &format!("{}?timeout=4s", self.path(&self.target())), &Value::Null)
    }

    /// Deletes the namespace as a client that does not wait, and returns the Teardown this starts.
    #[track_caller]
    pub fn start_teardown(&self) -> Value {
        self.start_teardown_as(self, "propagationPolicy: Background")
    }

    /// The same as another user, or with other `DeleteOptions`. The client hangs up once the drain has begun.
    #[track_caller]
    pub fn start_teardown_as(&self, client: &Api, options: impl Manifest) -> Value {
        let (path, options) = (self.path(&self.target()), options.document());
        let send = || RUNTIME.spawn(client.call("DELETE", &path, ("content-type", JSON), &options));
        let (mut request, mut answer) = (send(), String::new());
        let teardown = eventually("a Teardown starts", || {
            let reply = request.is_finished().then(|| RUNTIME.block_on(&mut request).unwrap());
            // After a short drain the namespace may be gone already.
            let is_latched = |namespace: Value| namespace.label("orderly.dev/draining") == "true";
            let teardown = self.find(&self.teardown());
            if let Some(teardown) = teardown.filter(|_| self.find(&self.target()).is_none_or(is_latched)) {
                return Ok(teardown);
            }
            // A busy Orderly asks for a retry before it has started anything.
            if let Some(reply) = reply {
                (answer, request) = (reply.refused(429, ""), send());
            }
            Err(answer.clone())
        });
        request.abort();
        teardown
    }

    /// Waits until its Teardown is in this phase, and returns it.
    #[track_caller]
    pub fn wait_phase(&self, phase: &str) -> Value {
        self.wait_for(&self.teardown(), |teardown| teardown.phase() == phase)
    }

    /// Waits until the namespace is gone.
    #[track_caller]
    pub fn wait_deleted(&self) {
        self.wait_gone(&self.target());
    }
}

impl Deref for Namespace {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        // Paths, not targets: the cluster may have stopped, and discovery would wait for it.
        for path in self.confined.get_mut() {
            self.api.request("DELETE", path, &Value::Null).check().ok();
        }
        if self.is_in_shared_cluster {
            self.let_go();
        }
    }
}

impl Namespace {
    /// Kubernetes and Orderly would list every kind of a stuck namespace again and again, for the rest of the run.
    fn let_go(&self) {
        let found = self.try_get(&self.target());
        if found.is_ok() && (found.json().is_deleting() || found.json().label("orderly.dev/draining") == "true") {
            for kind in ["widget", "gadget", "secret", "configmap"] {
                for object in
                    self.try_select(kind, "").unwrap_or_default().iter().filter(|it| !it.finalizers().is_empty())
                {
                    self.try_patch(&format!("{kind}/{}", object.name()), "metadata: {finalizers: []}").check().ok();
                }
            }
        }
    }
}
