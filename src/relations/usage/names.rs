//! Which objects a Pod, a pod template, a ServiceAccount or an Ingress names.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use crate::api::builtin::{spec_of, view};
use crate::api::{GroupKind, Meta, Resource};
use crate::util::field_path::{each_field, one_or_many};

/// A kind, as its bare name, and an object's name.
pub type Name = (&'static str, String);

const NAMEABLE: [(&str, &str); 7] = [
    ("", "Secret"),
    ("", "ConfigMap"),
    ("", "PersistentVolumeClaim"),
    ("", "ServiceAccount"),
    ("", "Service"),
    ("resource.k8s.io", "ResourceClaim"),
    ("resource.k8s.io", "ResourceClaimTemplate"),
];

/// These have no namespace, so a user in any namespace counts.
const NAMEABLE_ANYWHERE: [(&str, &str); 4] = [
    ("", "Node"),
    ("node.k8s.io", "RuntimeClass"),
    ("scheduling.k8s.io", "PriorityClass"),
    ("storage.k8s.io", "StorageClass"),
];

/// What gives a workload its rights in a namespace.
pub const IDENTITIES: [(&str, &str); 3] =
    [("", "ServiceAccount"), ("rbac.authorization.k8s.io", "Role"), ("rbac.authorization.k8s.io", "RoleBinding")];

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
    kind.is_any(&NAMEABLE) || kind.is_any(&NAMEABLE_ANYWHERE)
}

/// The namespace of the object that a user in `namespace` means by this name.
pub fn home<'a>((kind, _): &Name, namespace: &'a str) -> &'a str {
    if NAMEABLE_ANYWHERE.iter().any(|(_, known)| known == kind) { "" } else { namespace }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StatefulSetSpec {
    volume_claim_templates: Vec<Value>,
}

/// Goes by field names at any depth, so that one walk covers every volume type and every kind of template.
pub fn names_in(kind: &GroupKind, user: &Value) -> BTreeSet<Name> {
    let mut names = BTreeSet::new();
    each_field(user, &mut |key, value| {
        let Some(kind) = named_by(key) else { return };
        let found = one_or_many(value).iter().filter_map(|item| item.as_str().or_else(|| item.get("name")?.as_str()));
        names.extend(found.map(|name| (kind, name.to_owned())));
    });
    // A StatefulSet that is scaled down still means to use its claims again.
    for claim in view::<StatefulSetSpec>(spec_of(user)).volume_claim_templates {
        names.insert(("PersistentVolumeClaim", format!("{}-{}-*", Meta::name_of(&claim), Meta::name_of(user))));
    }
    // Ingress controllers take the names of Secrets and ConfigMaps from annotations.
    if kind.kind == "Ingress" {
        let annotations = Meta::of(user).unwrap_or_default().annotations;
        for name in annotations.values().filter(|value| value.len() <= 320).map(|value| last_segment(value)) {
            names.extend([("Secret", name.to_owned()), ("ConfigMap", name.to_owned())]);
        }
    }
    names
}

fn named_by(key: &str) -> Option<&'static str> {
    Some(match key {
        "secret"
        | "secrets"
        | "secretName"
        | "secretRef"
        | "secretKeyRef"
        | "imagePullSecrets"
        | "nodePublishSecretRef" => "Secret",
        "configMap" | "configMapRef" | "configMapKeyRef" => "ConfigMap",
        "claimName" => "PersistentVolumeClaim",
        "serviceAccountName" | "serviceAccount" => "ServiceAccount",
        "service" | "serviceName" | "subdomain" => "Service",
        "resourceClaimName" => "ResourceClaim",
        "resourceClaimTemplateName" => "ResourceClaimTemplate",
        "nodeName" => "Node",
        "runtimeClassName" => "RuntimeClass",
        "priorityClassName" => "PriorityClass",
        "storageClassName" => "StorageClass",
        _ => return None,
    })
}

/// The names under which `names_in` would report this object.
pub fn spellings(kind: &GroupKind, name: &str) -> Vec<Name> {
    let Some((_, kind)) = NAMEABLE.iter().chain(&NAMEABLE_ANYWHERE).find(|(group, known)| kind.is(group, known)) else {
        return Vec::new();
    };
    let ordinal =
        name.rsplit_once('-').filter(|(_, ordinal)| *kind == "PersistentVolumeClaim" && ordinal.parse::<u32>().is_ok());
    let names = std::iter::once(name.to_owned()).chain(ordinal.map(|(stem, _)| format!("{stem}-*")));
    names.map(|name| (*kind, name)).collect()
}

pub fn last_segment(text: &str) -> &str {
    text.rsplit('/').next().unwrap_or(text)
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
}
