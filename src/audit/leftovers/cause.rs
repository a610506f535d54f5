//! The families of leftovers, and how each is put in words.

const RBAC: &str = "rbac.authorization.k8s.io";
const ADMISSION: &str = "admissionregistration.k8s.io";
const CRD: (&str, &str) = ("apiextensions.k8s.io", "CustomResourceDefinition");
const ACCOUNT: (&str, &str) = ("", "ServiceAccount");
const SERVICE: (&str, &str) = ("", "Service");
const RECORDS: [(&str, &str); 2] = [("", "Secret"), ("", "ConfigMap")];

pub(super) const WORKLOADS: [(&str, &str); 6] = [
    ("", "Pod"),
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("apps", "DaemonSet"),
    ("batch", "Job"),
    ("batch", "CronJob"),
];
pub(super) const ROLES_AND_BINDINGS: [(&str, &str); 4] =
    [(RBAC, "Role"), (RBAC, "RoleBinding"), (RBAC, "ClusterRole"), (RBAC, "ClusterRoleBinding")];
pub(super) const WEBHOOKS: [(&str, &str); 2] =
    [(ADMISSION, "MutatingWebhookConfiguration"), (ADMISSION, "ValidatingWebhookConfiguration")];

/// Worst first. An object with two causes gets the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Webhook,
    ApiService,
    Binding,
    Volume,
    Claim,
    CrdWithObjects,
    Secret,
    Hook,
    EmptyCrd,
    Lease,
}

impl Cause {
    pub const ALL: [Self; 10] = [
        Self::Webhook,
        Self::ApiService,
        Self::Binding,
        Self::Volume,
        Self::Claim,
        Self::CrdWithObjects,
        Self::Secret,
        Self::Hook,
        Self::EmptyCrd,
        Self::Lease,
    ];

    /// The name of its family.
    pub fn name(self) -> &'static str {
        match self {
            Self::Webhook => "dead-webhooks",
            Self::ApiService => "dead-apiservices",
            Self::Binding => "stale-bindings",
            Self::Volume => "released-volumes",
            Self::Claim => "statefulset-claims",
            Self::CrdWithObjects => "unattended-crds",
            Self::Secret => "uninstalled-secrets",
            Self::Hook => "uninstalled-hooks",
            Self::EmptyCrd => "unused-crds",
            Self::Lease => "stale-leases",
        }
    }

    /// A noun that can be counted, and the words after it.
    pub fn title(self) -> (&'static str, &'static str) {
        match self {
            Self::Webhook => ("webhook configuration", "with no backend"),
            Self::ApiService => ("APIService", "with no backend"),
            Self::Binding => ("binding", "whose ServiceAccounts are gone"),
            Self::Volume => ("PersistentVolume", "in the phase Released"),
            Self::Claim => ("PersistentVolumeClaim", "whose StatefulSet is gone"),
            Self::CrdWithObjects => ("CRD", "with objects but no operator"),
            Self::Secret => ("Secret", "whose Helm release is gone"),
            Self::Hook => ("hook", "whose Helm release is gone"),
            Self::EmptyCrd => ("CRD", "with no objects and no operator"),
            Self::Lease => ("Lease", "whose holder is gone"),
        }
    }

    /// What to know before keeping or deleting them.
    pub fn note(self) -> &'static str {
        match self {
            Self::Webhook => "A webhook that fails closed refuses every request that it matches.",
            Self::ApiService => "Clients that discover every API, such as kubectl and Helm, may warn or fail too.",
            Self::Binding => "Whoever creates a ServiceAccount of that name gets the role.",
            Self::Volume => "Deleting one loses the way to its data. With Retain, the disk stays at its provider.",
            Self::Claim => "Deleting one can delete its disk. A StatefulSet of the same name would use it again.",
            Self::CrdWithObjects => {
                "Deleting one deletes its objects, and nothing is there to remove their finalizers."
            }
            Self::Secret => "One may hold the password or the key to data that you still keep.",
            Self::Hook => "Helm does not delete hooks. The preset helm-hooks deletes most of them.",
            Self::EmptyCrd => "Helm does not upgrade the CRDs in crds/, so a new install would get these old ones.",
            Self::Lease => "An operator that is installed again makes its Lease anew.",
        }
    }

    /// Whether requests can fail because of it.
    pub fn is_urgent(self) -> bool {
        matches!(self, Self::Webhook | Self::ApiService)
    }

    /// Whether its members belong to no namespace.
    pub fn is_cluster_scoped(self) -> bool {
        matches!(self, Self::Webhook | Self::ApiService | Self::Volume | Self::CrdWithObjects | Self::EmptyCrd)
    }

    /// The kinds without which members may be missed.
    pub(super) fn needs(self) -> Vec<(&'static str, &'static str)> {
        match self {
            Self::Webhook => [&WEBHOOKS[..], &[SERVICE], &WORKLOADS].concat(),
            Self::ApiService => [&[("apiregistration.k8s.io", "APIService"), SERVICE][..], &WORKLOADS].concat(),
            Self::Binding => vec![(RBAC, "RoleBinding"), (RBAC, "ClusterRoleBinding"), ACCOUNT],
            Self::Volume => vec![("", "PersistentVolume")],
            Self::Claim => [&[("", "PersistentVolumeClaim")][..], &WORKLOADS].concat(),
            Self::CrdWithObjects | Self::EmptyCrd => [&[CRD, ACCOUNT][..], &ROLES_AND_BINDINGS, &WORKLOADS].concat(),
            Self::Secret | Self::Hook => [&RECORDS[..], &WORKLOADS].concat(),
            Self::Lease => [&[("coordination.k8s.io", "Lease")][..], &WORKLOADS].concat(),
        }
    }
}
