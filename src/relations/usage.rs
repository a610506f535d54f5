//! Whether an object is in use: what names it, and so would break without it.
//!
//! The built-in `users` are read by their well-known fields. Of any other kind that `is_searched`, the schema is
//! unknown, so every string that could be a name counts.

use std::collections::BTreeSet;

use serde_json::Value;

use super::kinds::{can_run, has_finished, is_claim};
use super::marks::kept;
use super::names::{self, Certainty, Form, Nameable, Reference};
use crate::api::{GroupKind, Meta, OwnerRef, Resource, is_built_in, keys};
use crate::util::text;

/// A kind, as its bare name, and an object's name.
pub type Name = (&'static str, String);

/// The built-in kinds that can name an object of another namespace.
const SEARCHED: [(&str, &str); 8] = [
    ("", "PersistentVolume"),
    ("storage.k8s.io", "StorageClass"),
    ("networking.k8s.io", "Ingress"),
    ("networking.k8s.io", "IngressClass"),
    ("rbac.authorization.k8s.io", "RoleBinding"),
    ("rbac.authorization.k8s.io", "ClusterRoleBinding"),
    ("admissionregistration.k8s.io", "MutatingWebhookConfiguration"),
    ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"),
];

/// The kinds that name others. Controllers come before what they make, so that a list of each in
/// turn cannot miss a name as it passes from one to the next.
pub fn users() -> [Resource; 12] {
    [
        ("batch/v1", "CronJob", "cronjobs"),
        ("apps/v1", "Deployment", "deployments"),
        ("apps/v1", "StatefulSet", "statefulsets"),
        ("apps/v1", "DaemonSet", "daemonsets"),
        ("v1", "ReplicationController", "replicationcontrollers"),
        ("v1", "PodTemplate", "podtemplates"),
        ("batch/v1", "Job", "jobs"),
        ("apps/v1", "ReplicaSet", "replicasets"),
        ("apps/v1", "ControllerRevision", "controllerrevisions"),
        ("v1", "ServiceAccount", "serviceaccounts"),
        ("networking.k8s.io/v1", "Ingress", "ingresses"),
        ("v1", "Pod", "pods"),
    ]
    .map(|(api_version, kind, plural)| Resource::new(api_version, kind, plural, true))
}

/// False for kinds that can be in use without being named: Services (by DNS), Nodes and default storage classes.
pub fn has_known_users(kind: &GroupKind) -> bool {
    can_be_named(kind) && !kind.is_any(&[("", "Service"), ("", "Node"), ("storage.k8s.io", "StorageClass")])
}

pub fn can_be_named(kind: &GroupKind) -> bool {
    Nameable::of(kind).is_some()
}

/// The namespace of the object that a user in `namespace` means by this name.
pub fn home<'a>((kind, _): &Name, namespace: &'a str) -> &'a str {
    if Nameable::called(kind).is_some_and(|known| !known.is_namespaced) { "" } else { namespace }
}

/// What one of the `users` names.
pub fn names_in(kind: &GroupKind, user: &Value) -> BTreeSet<Name> {
    let named = |found: Reference<'_>| {
        // Kubernetes goes by the field, whatever `kind` is written in it.
        let known = Nameable::by_field(found.field).map(|(known, _)| known).or(found.known)?;
        text::is_object_name(found.name).then(|| (known.kind, found.name.to_owned()))
    };
    let mut names: BTreeSet<Name> =
        names::in_object(kind, user, Certainty::Possible).into_iter().filter_map(named).collect();
    // A StatefulSet that is scaled down still means to use its claims again.
    for claim in user.pointer("/spec/volumeClaimTemplates").and_then(Value::as_array).into_iter().flatten() {
        names.insert(("PersistentVolumeClaim", format!("{}-{}-*", Meta::name_of(claim), Meta::name_of(user))));
    }
    // Ingress controllers take the names of Secrets and ConfigMaps from annotations.
    if kind.kind == "Ingress" {
        let annotations = Meta::of(user).unwrap_or_default().annotations;
        for name in annotations.values().filter(|value| value.len() <= names::MAX_BYTES) {
            names.extend(["Secret", "ConfigMap"].map(|kind| (kind, last_segment(name).to_owned())));
        }
    }
    names
}

/// The names under which `names_in` would report this object.
pub fn spellings(kind: &GroupKind, name: &str) -> Vec<Name> {
    let Some(known) = Nameable::of(kind) else { return Vec::new() };
    let ordinal = name.rsplit_once('-').filter(|(_, ordinal)| is_claim(kind) && ordinal.parse::<u32>().is_ok());
    let names = std::iter::once(name.to_owned()).chain(ordinal.map(|(stem, _)| format!("{stem}-*")));
    names.map(|name| (known.kind, name)).collect()
}

/// Whether objects of this kind are searched for names.
pub fn is_searched(resource: &Resource) -> bool {
    (resource.is_custom() && resource.kind.group != keys::GROUP) || resource.kind.is_any(&SEARCHED)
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
pub fn mentions<'a>(resource: &Resource, user: &'a Value) -> BTreeSet<Mention<'a>> {
    let home = user.pointer("/metadata/namespace").and_then(Value::as_str);
    // The namespaces in which a name counts even if none is given beside it.
    let implied = match (resource.is_custom(), resource.namespaced) {
        (false, _) => Vec::new(),
        (true, true) => vec![home, Some("")],
        // A cluster-scoped custom resource, such as a ClusterIssuer, often leaves the namespace to its operator.
        (true, false) => vec![None],
    };
    let mut all = BTreeSet::new();
    // Labels are copied freely among the objects of an application.
    for found in names::in_object(&resource.kind, user, Certainty::Possible).iter().filter(|it| it.form != Form::Label)
    {
        let prefix = found.name.split_once('/').map(|(first, _)| Some(first));
        let of_any_kind = implied.iter().copied().chain(prefix).map(|namespace| (namespace, None));
        // A StorageClass can give the namespace as a template, such as `${pvc.namespace}`.
        let given = found.namespaces.iter().map(|given| ((!given.contains("${")).then_some(*given), found.kind));
        let name = last_segment(found.name);
        all.extend(of_any_kind.chain(given).map(|(namespace, kind)| Mention { name, namespace, kind }));
    }
    all
}

fn last_segment(text: &str) -> &str {
    text.rsplit('/').next().unwrap_or(text)
}

/// An object that names others, and whether it will go on doing so.
#[derive(Debug)]
pub struct User {
    /// `Kind/name`.
    pub what: String,
    pub namespace: String,
    pub uid: String,
    /// It has finished, or is being deleted and has no cleanup of its own to run.
    pub has_ended: bool,
    /// Empty if it outlives its owners.
    pub owners: Vec<OwnerRef>,
}

impl User {
    pub fn new(kind: &GroupKind, object: &Value) -> Self {
        let meta = Meta::of(object).unwrap_or_default();
        // An operator or a storage driver reads what the object names while it cleans up after it.
        let has_driver = !is_built_in(&kind.group) || kind.is("", "PersistentVolume");
        let has_cleanup = has_driver && !meta.finalizers.is_empty();
        let has_finished = can_run(kind) && has_finished(object) && kept(&meta).is_none();
        Self {
            what: format!("{}/{}", kind.kind, meta.name),
            has_ended: has_finished || (meta.is_deleting() && !has_cleanup),
            owners: if has_cleanup { Vec::new() } else { deciding_owners(&meta) },
            namespace: meta.namespace,
            uid: meta.uid,
        }
    }
}

/// The owners whose deletion deletes the object. Empty if `keep` may remove its reference.
pub fn deciding_owners(object: &Meta) -> Vec<OwnerRef> {
    let is_kept = kept(object).is_some() && object.owner_references.iter().all(OwnerRef::is_plain);
    if is_kept { Vec::new() } else { object.owner_references.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::parse;

    fn names(kind: &str, yaml: &str) -> Vec<String> {
        names_in(&GroupKind::new("", kind), &parse(yaml)).iter().map(|(kind, name)| format!("{kind}/{name}")).collect()
    }

    #[test]
    fn finds_every_way_in_which_a_pod_names_an_object() {
        let pod = "spec:
          serviceAccountName: sa
          imagePullSecrets: [{name: a}]
          initContainers: [{envFrom: [{secretRef: {name: b}}, {configMapRef: {name: b}}]}]
          containers: [{name: no, env: [{name: no, valueFrom: {secretKeyRef: {name: c}}}]}]
          volumes:
          - {name: no, secret: {secretName: d}}
          - projected: {sources: [{secret: {name: e}}, {configMap: {name: e}}]}
          - csi: {nodePublishSecretRef: {name: f}}
          - persistentVolumeClaim: {claimName: g}";
        let expected = "ConfigMap/b ConfigMap/e PersistentVolumeClaim/g Secret/a Secret/b Secret/c Secret/d Secret/e Secret/f ServiceAccount/sa";
        assert_eq!(names("Pod", pod).join(" "), expected);
    }

    #[test]
    fn finds_names_in_other_users() {
        let revision = "data: {spec: {template: {spec: {volumes: [{configMap: {name: a}}]}}}}";
        assert_eq!(names("ControllerRevision", revision), ["ConfigMap/a"]);
        let account = "{secrets: [{name: a}], imagePullSecrets: [{name: b}]}";
        assert_eq!(names("ServiceAccount", account), ["Secret/a", "Secret/b"]);
        let ingress = "{metadata: {annotations: {auth-secret: team/a}}, spec: {tls: [{secretName: b}]}}";
        assert_eq!(names("Ingress", ingress), ["ConfigMap/a", "Secret/a", "Secret/b"]);
    }

    #[test]
    fn a_stateful_set_names_the_claims_of_every_ordinal() {
        let set = parse("{metadata: {name: db}, spec: {volumeClaimTemplates: [{metadata: {name: data}}]}}");
        let named = names_in(&GroupKind::new("apps", "StatefulSet"), &set);
        let is_named = |claim| {
            spellings(&GroupKind::new("", "PersistentVolumeClaim"), claim).iter().any(|name| named.contains(name))
        };
        assert!(is_named("data-db-7") && !is_named("data-db-old"));
    }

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
