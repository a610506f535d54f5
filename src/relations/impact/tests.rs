use serde_json::{Value, json};

use super::*;
use crate::api::Meta;
use crate::api::fixtures::parse;

const CLUSTER: &str = "
- [v1, Namespace, '', system, {}]
- [v1, Namespace, '', shop, {}]
- [apps/v1, Deployment, system, operator, {spec: {template: {metadata: {labels: {app: op}}, spec: {serviceAccountName: op}}}}]
- [v1, ServiceAccount, system, op, {}]
- [v1, Service, system, hook, {spec: {selector: {app: op}}}]
- [rbac.authorization.k8s.io/v1, ClusterRole, '', role, {rules: [{apiGroups: [x.io], resources: ['*'], verbs: ['*']}]}]
- [rbac.authorization.k8s.io/v1, ClusterRoleBinding, '', binding, {roleRef: {apiGroup: '', kind: ClusterRole, name: role}, subjects: [{kind: ServiceAccount, namespace: system, name: op}]}]
- [admissionregistration.k8s.io/v1, ValidatingWebhookConfiguration, '', checks, {webhooks: [{name: w, clientConfig: {service: {namespace: system, name: hook}}}]}]
- [apiextensions.k8s.io/v1, CustomResourceDefinition, '', databases.x.io, {}]
- [x.io/v1, Database, shop, db, {metadata: {finalizers: [x.io/cleanup]}, spec: {secretRef: {name: key}}}]
- [v1, Secret, shop, key, {}]
- [v1, PersistentVolumeClaim, shop, data, {metadata: {ownerReferences: [{uid: db}]}}]
- [v1, ConfigMap, shop, shared, {metadata: {ownerReferences: [{uid: db}, {uid: key}]}}]
- [v1, PersistentVolumeClaim, shop, kept, {metadata: {annotations: {orderly.dev/protect: the ledger}}}]
- [v1, PersistentVolume, '', disk, {metadata: {annotations: {pv.kubernetes.io/provisioned-by: d}}, spec: {persistentVolumeReclaimPolicy: Delete, claimRef: {namespace: shop, name: data, uid: data}}}]
- [v1, PersistentVolume, '', retained, {spec: {persistentVolumeReclaimPolicy: Retain, claimRef: {namespace: shop, name: kept, uid: kept}}}]
- [kustomize.toolkit.fluxcd.io/v1, Kustomization, flux, apps, {metadata: {finalizers: [flux]}, spec: {prune: true}, status: {inventory: {entries: [{id: shop_db_x.io_Database}]}}}]
";

#[test]
fn each_deletion_destroys_strands_and_leaves_what_it_should() {
    let mut index = Index::default();
    for (version, kind, namespace, name, mut body) in parse::<Vec<(String, String, String, String, Value)>>(CLUSTER) {
        json_patch::merge(&mut body, &json!({"metadata": {"namespace": namespace, "name": name, "uid": name}}));
        let resource = Resource::new(&version, &kind, &format!("{}s", kind.to_lowercase()), !namespace.is_empty());
        index.note(&Arc::new(resource), &Meta::of(&body).unwrap(), &body);
    }
    for (root, expected) in [
        ("operator", ["", "db", "checks", ""]),
        ("op", ["", "db operator", "binding", ""]),
        ("role", ["", "db", "", ""]),
        ("system", ["hook op operator", "db", "checks binding", ""]),
        ("key", ["", "db", "", ""]),
        ("databases.x.io", ["disk data db", "", "", ""]),
        ("apps", ["disk data db", "", "", ""]),
        ("kept", ["", "", "retained", "kept"]),
        ("shop", ["disk data kept db shared key", "", "retained", "kept"]),
    ] {
        let node = index.nodes.iter().find(|node| &*node.name == root).unwrap();
        let Impact { destroyed, stranded, left, protected, .. } =
            Impact::of(&[Place::new(node.kind(), &node.namespace, root)], &index);
        let names = |all: Vec<Effect>| all.iter().map(|it| &*it.name).collect::<Vec<_>>().join(" ");
        assert_eq!([destroyed, stranded, left, protected].map(names), expected, "{root}");
    }
}
