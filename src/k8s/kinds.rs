//! The kinds that Orderly knows without discovery.

use std::sync::{Arc, LazyLock};

use crate::api::Resource;
use crate::api::keys::API_VERSION;

macro_rules! kinds {
    ($($name:ident = $api_version:expr, $kind:literal, $plural:literal, $namespaced:literal;)*) => {
        $(pub static $name: LazyLock<Arc<Resource>> =
            LazyLock::new(|| Arc::new(Resource::new($api_version, $kind, $plural, $namespaced)));)*
    };
}

kinds! {
    NAMESPACES = "v1", "Namespace", "namespaces", false;
    SECRETS = "v1", "Secret", "secrets", true;
    CONFIG_MAPS = "v1", "ConfigMap", "configmaps", true;
    EVENTS = "v1", "Event", "events", true;
    PODS = "v1", "Pod", "pods", true;
    SERVICES = "v1", "Service", "services", true;
    CLAIMS = "v1", "PersistentVolumeClaim", "persistentvolumeclaims", true;
    VOLUMES = "v1", "PersistentVolume", "persistentvolumes", false;
    DEPLOYMENTS = "apps/v1", "Deployment", "deployments", true;
    STATEFUL_SETS = "apps/v1", "StatefulSet", "statefulsets", true;
    DAEMON_SETS = "apps/v1", "DaemonSet", "daemonsets", true;
    REPLICA_SETS = "apps/v1", "ReplicaSet", "replicasets", true;
    SERVICE_ACCOUNTS = "v1", "ServiceAccount", "serviceaccounts", true;
    ROLES = "rbac.authorization.k8s.io/v1", "Role", "roles", true;
    ROLE_BINDINGS = "rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings", true;
    CLUSTER_ROLES = "rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", false;
    CLUSTER_ROLE_BINDINGS = "rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", false;
    LEASES = "coordination.k8s.io/v1", "Lease", "leases", true;
    CRDS = "apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false;
    API_SERVICES = "apiregistration.k8s.io/v1", "APIService", "apiservices", false;
    MUTATING = "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", false;
    VALIDATING = "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", false;
    ACCESS_REVIEWS = "authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", false;
    SELF_ACCESS_REVIEWS = "authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", false;
    SELF_REVIEWS = "authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", false;
    RULES = API_VERSION, "OwnershipRule", "ownershiprules", false;
    POLICIES = API_VERSION, "TeardownPolicy", "teardownpolicies", false;
    ADMISSION_POLICIES = "admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies", false;
    RELEASE_TEARDOWNS = API_VERSION, "ReleaseTeardown", "releaseteardowns", false;
    HELD_DELETIONS = API_VERSION, "HeldDeletion", "helddeletions", false;
    TEARDOWNS = API_VERSION, "Teardown", "teardowns", false;
}

/// Those that an operator runs as.
pub fn workloads() -> [&'static Arc<Resource>; 3] {
    [&DEPLOYMENTS, &STATEFUL_SETS, &DAEMON_SETS]
}
