//! Which names an object of unknown schema mentions. Any string that could be a name counts as a use.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::usage::last_segment;
use crate::api::{GroupKind, Meta, Resource};
use crate::util::field_path::one_or_many;

/// A name has at most 253 bytes, and its namespace 63.
const MAX_BYTES: usize = 320;

/// The built-in kinds that can name an object of another namespace.
pub const BUILT_IN: [(&str, &str); 8] = [
    ("", "PersistentVolume"),
    ("storage.k8s.io", "StorageClass"),
    ("networking.k8s.io", "Ingress"),
    ("networking.k8s.io", "IngressClass"),
    ("rbac.authorization.k8s.io", "RoleBinding"),
    ("rbac.authorization.k8s.io", "ClusterRoleBinding"),
    ("admissionregistration.k8s.io", "MutatingWebhookConfiguration"),
    ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"),
];

/// The names in `user` that could mean an object of this kind in this namespace.
pub fn mentions<'a>(resource: &Resource, user: &'a Value, kind: &GroupKind, namespace: &str) -> BTreeSet<&'a str> {
    // A cluster-scoped custom resource, such as a ClusterIssuer, often leaves the namespace to its operator.
    let is_near = resource.is_custom()
        && (!resource.namespaced
            || namespace.is_empty()
            || Meta::of(user).is_some_and(|meta| meta.namespace == namespace));
    let mut search = Search { kind: &kind.kind, namespace, is_near, found: BTreeSet::new() };
    if let Value::Object(fields) = user {
        search.fields(fields, true);
    }
    search.found
}

struct Search<'a, 'b> {
    kind: &'b str,
    namespace: &'b str,
    /// Whether a name counts even if no namespace is given beside it.
    is_near: bool,
    found: BTreeSet<&'a str>,
}

impl<'a> Search<'a, '_> {
    fn fields(&mut self, fields: &'a Map<String, Value>, is_root: bool) {
        let other_kind = fields.get("kind").and_then(Value::as_str).filter(|kind| !is_root && *kind != self.kind);
        let counts = self.is_near || (other_kind.is_none() && self.gives_namespace(fields));
        // A volume's `claimRef` says who uses the volume, not what the volume uses.
        let skipped = (!self.is_near).then_some("claimRef");
        for (key, value) in fields.iter().filter(|(key, _)| Some(key.as_str()) != skipped) {
            let is_metadata = is_root && key == "metadata";
            self.value(if is_metadata { value.get("annotations").unwrap_or_default() } else { value }, counts);
        }
    }

    fn value(&mut self, value: &'a Value, counts: bool) {
        for item in one_or_many(value) {
            match item {
                Value::String(text) if text.len() <= MAX_BYTES => {
                    let is_qualified = text.split_once('/').is_some_and(|(namespace, _)| namespace == self.namespace);
                    self.found.extend((counts || is_qualified).then(|| last_segment(text)));
                }
                Value::Object(fields) => self.fields(fields, false),
                Value::Array(_) => self.value(item, counts),
                _ => {}
            }
        }
    }

    /// A StorageClass can give the namespace as a template, such as `${pvc.namespace}`.
    fn gives_namespace(&self, fields: &Map<String, Value>) -> bool {
        let mut given = fields.iter().filter(|(key, _)| key.ends_with("namespace") || key.ends_with("Namespace"));
        given.any(|(_, value)| value.as_str().is_some_and(|value| value == self.namespace || value.contains("${")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::parse;

    #[test]
    fn a_name_from_outside_counts_only_with_the_namespace() {
        let custom = Resource::new("x.io/v1", "A", "as", true);
        let cluster_scoped = Resource { namespaced: false, ..custom.clone() };
        let built_in = Resource::new("v1", "PersistentVolume", "persistentvolumes", false);
        for (resource, user, expected) in [
            (&custom, "{metadata: {name: s, namespace: team}}", false),
            (&custom, "{metadata: {namespace: team}, spec: {deep: [{from: s}]}}", true),
            (&custom, "{metadata: {namespace: team, annotations: {a: s}}}", true),
            (&custom, "{metadata: {namespace: other}, spec: {secretRef: {name: s}}}", false),
            (&custom, "{metadata: {namespace: other}, spec: {refs: [{name: s, namespace: team}]}}", true),
            (&custom, "{metadata: {namespace: other}, spec: {ref: {name: s, namespace: team, kind: Service}}}", false),
            (&custom, "{metadata: {namespace: other}, spec: {secret: team/s}}", true),
            (&cluster_scoped, "{spec: {privateKeySecretRef: {name: s}}}", true),
            (&built_in, "{spec: {csi: {nodeStageSecretRef: {name: s, namespace: team}}}}", true),
            (&built_in, "{spec: {csi: {nodeStageSecretRef: {name: s, namespace: other}}}}", false),
            (&built_in, "{spec: {claimRef: {name: s, namespace: team}}}", false),
            (&built_in, "{kind: StorageClass, parameters: {x-name: s, x-namespace: '${pvc.namespace}'}}", true),
        ] {
            let is_mentioned = mentions(resource, &parse(user), &GroupKind::new("", "Secret"), "team").contains("s");
            assert_eq!(is_mentioned, expected, "{user}");
        }
    }
}
