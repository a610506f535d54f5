//! The operator inside an application: a stand-in that runs in its Pod, and whose cleanup takes some seconds.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use parking_lot::Mutex;

use super::node::Node;
use super::objects::{Live, binding, core, object, path, role, workload};
use crate::support::*;

const NAME: &str = "operator";
const CLEANUP: Duration = secs(5);
/// Dozens run at once, and each polls.
const PERIOD: Duration = secs(1);

/// The path of each resource whose cleanup succeeded. No two clusters have a namespace of the same name.
static CLEANED: LazyLock<Mutex<HashSet<String>>> = LazyLock::new(Mutex::default);

/// An operator's manifests.
pub struct Bundle {
    group: String,
    pub objects: Vec<Value>,
}

impl Bundle {
    /// For the Widgets of its own namespace, with a Role.
    pub fn namespaced(home: &str) -> Self {
        Self::new(home, home, "test.orderly.dev")
    }

    /// With a ClusterRole, and so for a group of its own.
    pub fn cluster_wide(home: &str) -> Self {
        Self::new(home, "", &format!("{home}.example.com"))
    }

    fn new(home: &str, scope: &str, group: &str) -> Self {
        let rules = json!([
            {"apiGroups": [group], "resources": ["widgets"], "verbs": ["get", "list", "watch", "update", "patch"]},
            {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]},
        ]);
        let role = role(scope, &format!("{home}-{NAME}"), json!({"rules": rules}));
        let binding = binding(scope, role.name(), &role, home, &[NAME]);
        let [account, mut deployment] = workload("Deployment", home, NAME);
        let within = if scope.is_empty() { String::new() } else { format!("/namespaces/{scope}") };
        deployment["spec"]["template"]["spec"]["containers"][0]["args"] =
            json!([format!("/apis/{group}/v1{within}/widgets")]);
        Self { group: group.to_owned(), objects: vec![account, role, binding, deployment] }
    }

    pub fn deployment(&self) -> &Value {
        self.objects.iter().find(|object| object["kind"] == "Deployment").unwrap()
    }

    pub fn crd(&self) -> Value {
        crd(&format!("{}/v1", self.group), "Widget")
    }

    /// Its cleanup needs the Secret in `spec.secretRef`, if any, and does not end while `spec.stuck` is true.
    pub fn resource(&self, ns: &str, name: &str, spec: impl Manifest) -> Value {
        object(&format!("{}/v1", self.group), "Widget", ns, name, json!({"spec": spec.document()}))
    }

    pub fn wait_adopted(api: &Api, resource: &Value) {
        eventually(&format!("{} has its finalizer", path(resource)), || {
            api.live(resource).is_some_and(|live| live.finalizers().contains(&FINALIZER))
        });
    }

    pub fn has_cleaned(resource: &Value) -> bool {
        CLEANED.lock().contains(&path(resource))
    }

    /// Whether a part of the operator has gone while the resource still needs it.
    pub fn has_stranded(&self, api: &Api, resource: &Value) -> bool {
        !self.objects.iter().all(|part| api.is_intact(part)) && !Self::has_cleaned(resource)
    }
}

pub fn add_image(node: &Node, admin: &Api) {
    let admin = admin.clone();
    node.add_image(NAME, move |api, pod| {
        let collection = pod.text("/spec/containers/0/args/0").to_owned();
        let parts = workload("Deployment", pod.text("/metadata/namespace"), NAME);
        let mut operator = Running { api: api.clone(), admin: admin.clone(), parts, begun: HashMap::new() };
        let mut due = Instant::now();
        repeat(move || {
            if Instant::now() >= due {
                due = Instant::now() + PERIOD;
                for resource in operator.api.request("GET", &collection, &Value::Null).json().items("/items") {
                    operator.reconcile(resource);
                }
            }
        })
    });
}

struct Running {
    api: Api,
    admin: Api,
    parts: [Value; 2],
    /// By UID.
    begun: HashMap<String, Instant>,
}

impl Running {
    /// What fails is tried again on the next round.
    fn reconcile(&mut self, resource: &Value) {
        let mut finalizers = resource.finalizers();
        match (resource.is_deleting(), finalizers.contains(&FINALIZER)) {
            (false, false) => finalizers.push(FINALIZER),
            (true, true) if self.clean_up(resource) => finalizers.retain(|name| *name != FINALIZER),
            _ => return,
        }
        let metadata = json!({"finalizers": finalizers, "resourceVersion": resource["metadata"]["resourceVersion"]});
        self.api.amend(resource, json!({"metadata": metadata})).check().ok();
    }

    fn clean_up(&mut self, resource: &Value) -> bool {
        let begun = self.begun.entry(resource.uid().to_owned()).or_insert_with(Instant::now);
        if begun.elapsed() < CLEANUP || resource["spec"]["stuck"] == true {
            return false;
        }
        let secret = core("Secret", resource.text("/metadata/namespace"), resource.text("/spec/secretRef/name"));
        let has_secret = secret.name().is_empty() || self.api.request("GET", &path(&secret), &Value::Null).is_ok();
        // The API server goes on accepting a deleted account's token for ten seconds, which would hide the loss.
        let is_done = has_secret && self.parts.iter().all(|part| self.admin.is_intact(part));
        if is_done {
            CLEANED.lock().insert(path(resource));
        }
        is_done
    }
}
