//! Manifests to commit, and their live state. Neither needs discovery, since a kind may come and go with its application.

use crate::support::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// `ns` is empty for a cluster-scoped object.
pub fn object(api_version: &str, kind: &str, ns: &str, name: &str, fields: impl Manifest) -> Value {
    let metadata = json!({"metadata": {"name": name, "namespace": (!ns.is_empty()).then_some(ns)}});
    merged(merged(json!({"apiVersion": api_version, "kind": kind}), metadata), fields)
}

pub fn core(kind: &str, ns: &str, name: &str) -> Value {
    object("v1", kind, ns, name, "{}")
}

pub fn namespace(name: &str) -> Value {
    core("Namespace", "", name)
}

pub fn widget(ns: &str, name: &str, fields: impl Manifest) -> Value {
    object("test.orderly.dev/v1", "Widget", ns, name, fields)
}

pub fn image(name: &str) -> String {
    format!("example.invalid/{name}")
}

/// A Deployment or a StatefulSet, and its ServiceAccount. They and the image have one name.
pub fn workload(kind: &str, ns: &str, name: &str) -> [Value; 2] {
    let labels = json!({"app.kubernetes.io/name": name});
    let pod = json!({"serviceAccountName": name, "containers": [{"name": "main", "image": image(name)}]});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    [core("ServiceAccount", ns, name), object("apps/v1", kind, ns, name, json!({"spec": spec}))]
}

/// A Role, or a ClusterRole if `ns` is empty.
pub fn role(ns: &str, name: &str, rules: impl Manifest) -> Value {
    object(RBAC, if ns.is_empty() { "ClusterRole" } else { "Role" }, ns, name, rules)
}

/// Gives a role to accounts of `home`, in `ns` or else everywhere.
pub fn binding(ns: &str, name: &str, role: &Value, home: &str, accounts: &[&str]) -> Value {
    let subject = |name| json!({"kind": "ServiceAccount", "namespace": home, "name": name});
    let fields = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role["kind"], "name": role.name()},
        "subjects": accounts.iter().map(subject).collect::<Vec<_>>(),
    });
    object(RBAC, if ns.is_empty() { "ClusterRoleBinding" } else { "RoleBinding" }, ns, name, fields)
}

/// To bind, not to create.
pub fn cluster_admin() -> Value {
    role("", "cluster-admin", "{}")
}

pub fn path(object: &Value) -> String {
    let (api_version, ns) = (object.text("/apiVersion"), object.text("/metadata/namespace"));
    let root = if api_version == "v1" { "api" } else { "apis" };
    let scope = if ns.is_empty() { String::new() } else { format!("/namespaces/{ns}") };
    let kind = object.text("/kind").to_lowercase();
    let plural = kind.strip_suffix('y').map_or_else(|| format!("{kind}s"), |stem| format!("{stem}ies"));
    format!("/{root}/{api_version}{scope}/{plural}/{}", object.name())
}

pub trait Live {
    fn live(&self, object: &Value) -> Option<Value>;

    fn amend(&self, object: &Value, patch: impl Manifest) -> Reply;

    /// Whether it exists, and is not being deleted.
    fn is_intact(&self, object: &Value) -> bool {
        self.live(object).is_some_and(|live| !live.is_deleting())
    }

    /// The error names the first that exists.
    fn all_gone<'a>(&self, objects: impl IntoIterator<Item = &'a Value>) -> Result<(), String> {
        objects.into_iter().find(|it| self.live(it).is_some()).map_or(Ok(()), |it| Err(format!("{} is left", it.id())))
    }

    /// Removes its finalizers, as a person would.
    fn let_go(&self, object: &Value) {
        let reply = self.amend(object, "metadata: {finalizers: []}");
        assert!(reply.is_ok() || reply.code == 404, "{reply}");
    }
}

impl Live for Api {
    fn live(&self, object: &Value) -> Option<Value> {
        let reply = self.request("GET", &path(object), &Value::Null);
        (reply.code != 404).then(|| reply.ok())
    }

    fn amend(&self, object: &Value, patch: impl Manifest) -> Reply {
        self.request("PATCH", &path(object), &patch.document())
    }
}
