//! Which names an object of unknown schema mentions. Any string that could be a name counts as a use.

use serde_json::{Map, Value};

use super::names::{can_be_named, last_segment};
use crate::api::{GroupKind, Resource, is_built_in, keys};
use crate::util::field_path::one_or_many;

/// A name has at most 253 bytes, and its namespace 63.
const MAX_BYTES: usize = 320;

/// The built-in kinds that can name an object of another namespace.
const BUILT_IN: [(&str, &str); 8] = [
    ("", "PersistentVolume"),
    ("storage.k8s.io", "StorageClass"),
    ("networking.k8s.io", "Ingress"),
    ("networking.k8s.io", "IngressClass"),
    ("rbac.authorization.k8s.io", "RoleBinding"),
    ("rbac.authorization.k8s.io", "ClusterRoleBinding"),
    ("admissionregistration.k8s.io", "MutatingWebhookConfiguration"),
    ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"),
];

/// Whether objects of this kind are searched for names.
pub fn is_searched(resource: &Resource) -> bool {
    (resource.is_custom() && resource.kind.group != keys::GROUP) || resource.kind.is_any(&BUILT_IN)
}

/// Whether a mention of such an object is a use of it.
pub fn can_be_mentioned(kind: &GroupKind) -> bool {
    can_be_named(kind) || !is_built_in(&kind.group)
}

/// A string that may be the name of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mention<'a> {
    pub name: &'a str,
    /// None if it may be any. Empty for a cluster-scoped object.
    pub namespace: Option<&'a str>,
    /// None if it may be any.
    pub kind: Option<&'a str>,
}

/// All that `user` may mean, each once.
pub fn mentions<'a>(resource: &Resource, user: &'a Value) -> Vec<Mention<'a>> {
    let home = user.pointer("/metadata/namespace").and_then(Value::as_str);
    let implied = match (resource.is_custom(), resource.namespaced) {
        (false, _) => Vec::new(),
        (true, true) => vec![home, Some("")],
        // A cluster-scoped custom resource, such as a ClusterIssuer, often leaves the namespace to its operator.
        (true, false) => vec![None],
    };
    let mut search = Search { implied, found: Vec::new() };
    if let Value::Object(fields) = user {
        search.fields(fields, true);
    }
    search.found.sort_unstable();
    search.found.dedup();
    search.found
}

struct Search<'a> {
    /// The namespaces in which a name counts even if none is given beside it.
    implied: Vec<Option<&'a str>>,
    found: Vec<Mention<'a>>,
}

impl<'a> Search<'a> {
    fn fields(&mut self, fields: &'a Map<String, Value>, is_root: bool) {
        let kind = fields.get("kind").and_then(Value::as_str).filter(|_| !is_root);
        let given = fields.iter().filter(|(key, _)| key.ends_with("namespace") || key.ends_with("Namespace"));
        // A StorageClass can give the namespace as a template, such as `${pvc.namespace}`.
        let given = given.filter_map(|(_, value)| value.as_str()).map(|text| (!text.contains("${")).then_some(text));
        let given: Vec<Option<&str>> = given.collect();
        // A volume's `claimRef` says who uses the volume, not what the volume uses.
        let skipped = self.implied.is_empty().then_some("claimRef");
        for (key, value) in fields.iter().filter(|(key, _)| Some(key.as_str()) != skipped) {
            let is_metadata = is_root && key == "metadata";
            self.value(if is_metadata { value.get("annotations").unwrap_or_default() } else { value }, &given, kind);
        }
    }

    fn value(&mut self, value: &'a Value, given: &[Option<&'a str>], kind: Option<&'a str>) {
        for item in one_or_many(value) {
            match item {
                Value::String(text) if text.len() <= MAX_BYTES => {
                    let (name, prefix) = (last_segment(text), text.split_once('/').map(|(first, _)| Some(first)));
                    let of_any_kind = self.implied.iter().copied().chain(prefix).map(|namespace| (namespace, None));
                    let places = of_any_kind.chain(given.iter().map(|namespace| (*namespace, kind)));
                    self.found.extend(places.map(|(namespace, kind)| Mention { name, namespace, kind }));
                }
                Value::Object(fields) => self.fields(fields, false),
                Value::Array(_) => self.value(item, given, kind),
                _ => {}
            }
        }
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
            let is_mentioned = mentions(resource, &parse(user)).iter().any(|Mention { name, namespace, kind }| {
                (*name, namespace.unwrap_or("team"), kind.unwrap_or("Secret")) == ("s", "team", "Secret")
            });
            assert_eq!(is_mentioned, expected, "{user}");
        }
    }
}
