//! Schemaless stand-ins for the kinds of other projects.

use serde_json::{Value, json};

use crate::object::merged;

const NAMESPACED: &[(&str, &str)] = &[
    ("test.orderly.dev/v1", "Widget Gadget Gizmo"),
    ("argoproj.io/v1alpha1", "Application AppProject"),
    ("aws.m.upbound.io/v1beta1", "ProviderConfig ProviderConfigUsage"),
    ("cert-manager.io/v1", "Certificate"),
    ("cluster.x-k8s.io/v1beta1", "Cluster Machine"),
    ("core.cnrm.cloud.google.com/v1beta1", "ConfigConnectorContext"),
    ("helm.toolkit.fluxcd.io/v2", "HelmRelease"),
    ("hive.openshift.io/v1", "ClusterDeployment ClusterDeprovision MachinePool"),
    ("iam.cnrm.cloud.google.com/v1beta1", "IAMServiceAccountKey"),
    ("infra.contrib.fluxcd.io/v1alpha2", "Terraform"),
    ("kafka.strimzi.io/v1", "Kafka KafkaTopic KafkaUser"),
    ("kamaji.clastix.io/v1alpha1", "TenantControlPlane"),
    ("kustomize.toolkit.fluxcd.io/v1", "Kustomization"),
    ("protection.crossplane.io/v1beta1", "Usage"),
    ("ps.percona.com/v1", "PerconaServerMySQL PerconaServerMySQLBackup"),
    ("ray.io/v1", "RayCluster"),
    (
        "redhatcop.redhat.io/v1alpha1",
        "AuthEngineMount KubernetesAuthEngineRole Namespace Policy RandomSecret SecretEngineMount VaultSecret",
    ),
    ("s3.aws.m.upbound.io/v1beta1", "Bucket"),
    ("serving.kserve.io/v1beta1", "InferenceService"),
];

/// A namespaced CRD with a status subresource, that takes any fields.
pub fn crd(api_version: &str, kind: &str) -> Value {
    let (group, version) = api_version.split_once('/').unwrap();
    let singular = kind.to_lowercase();
    let plural = match singular.strip_suffix("cy") {
        Some(stem) => format!("{stem}cies"),
        None => format!("{singular}s"),
    };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    })
}

/// The CRDs that every cluster starts with.
pub fn stand_ins() -> Vec<Value> {
    let cluster_scoped = merged(crd("test.orderly.dev/v1", "ClusterWidget"), "spec: {scope: Cluster}");
    NAMESPACED
        .iter()
        .flat_map(|(api_version, kinds)| kinds.split(' ').map(|kind| crd(api_version, kind)))
        .chain([cluster_scoped])
        .collect()
}
