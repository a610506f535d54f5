//! The lookups that a decision can ask for, and their results.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::{
    GroupKind, Labels, Meta, NotServed, OwnerRef, Propagation, Resource, RestMapper, SecretKeyRef, TypeRef, is_built_in,
};
use crate::util::field_path::FieldPath;
use crate::util::text;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum OwnerQuery {
    Named {
        kind: TypeRef,
        namespace: String,
        name: String,
        fields: Vec<FieldValue>,
    },
    /// As `Named`, with the type spelled as kubectl spells it.
    Declared {
        spelling: String,
        namespace: String,
        name: String,
    },
    Labelled {
        kind: TypeRef,
        namespace: String,
        labels: Labels,
        fields: Vec<FieldValue>,
    },
    /// Is this very object there, and not a namesake?
    Exact {
        owner: OwnerRef,
        namespace: String,
    },
    /// Which controller of this kind does the requesting Pod have?
    Requester {
        pod: OwnerRef,
        namespace: String,
        kind: String,
    },
    HelmRelease {
        namespace: String,
        name: String,
        /// A release that was uninstalled with `--keep-history` counts too, since it can be rolled back.
        with_history: bool,
    },
    /// Does a Pod, a pod template, a ServiceAccount or an Ingress of its namespace name the object?
    UsedBy(Target),
    /// Does a custom resource, or an object outside its namespace, name it? This lists many kinds.
    Mentioned(Target),
    /// Is it in use, by `UsedBy` or `Mentioned`? Given the UID of the owner that it goes with, users do not count
    /// that have ended, or go with that owner too.
    InUse(Target, Option<String>),
    /// Has the CRD that this owner belonged to been deleted? If so, the result is `Present`.
    Uninstalled(CustomOwner),
    External {
        url: String,
        service: Arc<ExternalService>,
    },
    /// Is this Job or Pod unfinished?
    Running(Target),
    /// Is a Job or a Pod that is a Helm hook unfinished in this namespace?
    HookRunning(String),
    /// Is this hook's Role, RoleBinding or ServiceAccount part of a grant that is still needed? The string is its release.
    Granted(Target, String),
    /// Does the newest record of a Helm release, in any namespace, list this object among its hooks?
    HookListed(Target),
}

/// One entry of an owner's `where`, with its template filled in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FieldValue {
    /// The path as written.
    pub field: String,
    pub path: FieldPath,
    pub value: String,
}

/// An owner of a custom kind. A CRD that is newer than the owner has been deleted and installed again.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq, Eq, Hash)]
#[serde(rename_all = "camelCase")]
pub struct CustomOwner {
    pub api_version: String,
    pub kind: String,
    pub created: Option<Timestamp>,
}

impl CustomOwner {
    /// None for a built-in kind, which cannot be uninstalled.
    pub fn new(owner: &OwnerRef, created: Option<Timestamp>) -> Option<Self> {
        let (api_version, kind) = (owner.api_version.clone(), owner.kind.clone());
        (!is_built_in(&owner.group_kind().group)).then_some(Self { api_version, kind, created })
    }

    /// The result of `OwnerQuery::Uninstalled`, given the CRD that the kind has now.
    pub fn was_uninstalled(&self, crd: Option<&Meta>) -> OwnerState {
        let how = match crd {
            None => "is gone",
            Some(crd) if crd.is_deleting() => "is being deleted",
            Some(crd) if self.created.is_some() && crd.creation_timestamp > self.created => "was installed anew",
            Some(_) => return OwnerState::Absent,
        };
        OwnerState::present(&format!("the CRD of {} {how}", self.kind))
    }
}

/// The dependent that a query is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub kind: GroupKind,
    pub namespace: String,
    pub name: String,
}

impl Target {
    pub fn new(kind: &GroupKind, object: &Meta) -> Self {
        Self { kind: kind.clone(), namespace: object.namespace.clone(), name: object.name.clone() }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct ExternalService {
    pub canary_url: String,
    pub token: Option<SecretKeyRef>,
    /// DER certificates. If empty, the system's are used.
    pub roots: Vec<Vec<u8>>,
    pub interval: Duration,
}

impl OwnerQuery {
    pub fn exact(owner: &OwnerRef, namespace: &str) -> Self {
        Self::Exact { owner: owner.clone(), namespace: namespace.to_owned() }
    }

    /// Whether it looks for this object, by name or by labels. Its `where` is not compared.
    pub fn finds(&self, resource: &Resource, object: &Meta, mapper: &RestMapper) -> bool {
        let is_there = |namespace: &String| !resource.namespaced || *namespace == object.namespace;
        match self {
            Self::Named { kind, namespace, name, .. } => {
                kind.group_kind() == resource.kind && is_there(namespace) && *name == object.name
            }
            Self::Declared { spelling, namespace, name } => {
                mapper.spelled(spelling).is_ok_and(|found| found.kind == resource.kind)
                    && is_there(namespace)
                    && *name == object.name
            }
            Self::Labelled { kind, namespace, labels, .. } => {
                let has_labels = labels.iter().all(|(key, value)| object.label(key) == Some(value));
                kind.group_kind() == resource.kind && (namespace.is_empty() || is_there(namespace)) && has_labels
            }
            _ => false,
        }
    }

    /// Its `where`.
    pub fn fields(&self) -> &[FieldValue] {
        match self {
            Self::Named { fields, .. } | Self::Labelled { fields, .. } => fields,
            _ => &[],
        }
    }

    /// In words.
    pub fn failed(&self, failure: &LookupError) -> String {
        format!("{self} could not be looked up: {}", failure.reason)
    }

    /// A label for metrics.
    pub fn family(&self) -> &'static str {
        match self {
            Self::Named { .. } | Self::Labelled { .. } | Self::Exact { .. } => "object",
            Self::Declared { .. } => "declared",
            Self::Requester { .. } => "requester",
            Self::HelmRelease { .. } => "helmRelease",
            Self::UsedBy(_) | Self::Mentioned(_) => "usedBy",
            Self::External { .. } => "external",
            Self::InUse(..)
            | Self::Uninstalled(_)
            | Self::Running(_)
            | Self::HookRunning(_)
            | Self::Granted(..)
            | Self::HookListed(_) => "guard",
        }
    }

    /// Which owner is meant. Digests of this are stored on objects: a change restarts their clocks.
    pub fn identity(&self) -> String {
        match self {
            Self::Named { kind, namespace, name, fields } => {
                format!("object {} {namespace} {name}{}", kind.group_kind(), clause(fields))
            }
            Self::Declared { spelling, namespace, name } => format!("declared {spelling} {namespace} {name}"),
            Self::Labelled { kind, namespace, labels, fields } => {
                format!("labels {} {namespace} {}{}", kind.group_kind(), selector(labels), clause(fields))
            }
            Self::Exact { owner, .. } | Self::Requester { pod: owner, .. } => format!("uid {}", owner.uid),
            Self::HelmRelease { namespace, name, .. } => format!("helm {namespace} {name}"),
            Self::Uninstalled(owner) => format!("crd {}", owner.kind),
            Self::UsedBy(object)
            | Self::Mentioned(object)
            | Self::InUse(object, _)
            | Self::Granted(object, _)
            | Self::HookListed(object)
            | Self::Running(object) => {
                format!("used {} {} {}", object.kind, object.namespace, object.name)
            }
            Self::HookRunning(namespace) => format!("hooks {namespace}"),
            Self::External { url, .. } => format!("external {url}"),
        }
    }
}

/// ` where a=b, c=d`, or nothing.
fn clause(fields: &[FieldValue]) -> String {
    let terms: Vec<String> = fields.iter().map(|wanted| format!("{}={}", wanted.field, wanted.value)).collect();
    if terms.is_empty() { String::new() } else { format!(" where {}", terms.join(", ")) }
}

/// Keys and values were checked when the query was built, so they cannot add terms.
pub fn selector(labels: &Labels) -> String {
    labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
}

impl fmt::Display for OwnerQuery {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = |namespace: &str| if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
        let words = match self {
            Self::Named { kind, namespace, name, fields } => {
                format!("{}/{name}{}{}", kind.kind, place(namespace), clause(fields))
            }
            Self::Declared { spelling, namespace, name } => format!("{spelling}/{name}{}", place(namespace)),
            Self::Labelled { kind, namespace, labels, fields } => {
                format!("a {} labelled {}{}{}", kind.kind, selector(labels), place(namespace), clause(fields))
            }
            Self::Exact { owner, namespace } => format!("{owner} with UID {}{}", owner.uid, place(namespace)),
            Self::Requester { pod, kind, .. } => format!("the {kind} behind the requesting {pod}"),
            Self::HelmRelease { namespace, name, .. } => format!("Helm release {name}{}", place(namespace)),
            Self::UsedBy(_) | Self::InUse(..) => "anything that uses it".to_owned(),
            Self::Mentioned(_) => "a custom resource, or an object elsewhere, that names it".to_owned(),
            Self::Uninstalled(owner) => format!("a deletion of the CRD of {}", owner.kind),
            Self::External { url, .. } => url.clone(),
            Self::Running(_) => "work that it has not finished".to_owned(),
            Self::Granted(..) => "a workload or a binding that needs it".to_owned(),
            Self::HookListed(_) => "a Helm release that has it as a hook".to_owned(),
            Self::HookRunning(_) => "a Helm hook that has not finished".to_owned(),
        };
        out.write_str(&text::printable(&words))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum OwnerState {
    Present(Found),
    /// Confirmed not to exist. An error, a timeout or a kind that is not served gives `Unknown` instead.
    Absent,
    /// The owner exists, but its fields are not as `where` demands. So it is not this object's owner.
    Mismatch,
    Unknown(LookupError),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Found {
    /// What was found, in words.
    pub what: String,
    /// Set if the owner is one object.
    pub object: Option<FoundObject>,
    /// The kind, namespace and name of a user that only the search finds, so that it can be watched.
    pub searched: Option<Box<Target>>,
    /// The query for the Helm release that lists a hook, so that it can be watched.
    pub release: Option<Box<OwnerQuery>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FoundObject {
    pub reference: OwnerRef,
    pub namespace: String,
    pub created: Option<Timestamp>,
    /// How it is being deleted, if it is.
    pub deletion: Option<Propagation>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LookupError {
    pub reason: String,
    /// The cluster has no such kind, as opposed to a lookup that failed.
    pub not_installed: bool,
}

impl Found {
    pub fn custom(&self) -> Option<CustomOwner> {
        self.object.as_ref().and_then(|owner| CustomOwner::new(&owner.reference, owner.created))
    }

    pub fn deletion(&self) -> Option<Propagation> {
        self.object.as_ref()?.deletion
    }
}

impl OwnerState {
    pub fn object(resource: &Resource, meta: &Meta) -> Self {
        let reference = OwnerRef {
            api_version: resource.api_version(),
            kind: resource.kind.kind.clone(),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
            ..OwnerRef::default()
        };
        let what = text::printable(&reference.to_string());
        let deletion = meta.is_deleting().then(|| Propagation::asked_by(meta));
        let object =
            FoundObject { reference, namespace: meta.namespace.clone(), created: meta.creation_timestamp, deletion };
        Self::Present(Found { what, object: Some(object), ..Found::default() })
    }

    /// For an owner that was read whole, because the rule has `where`.
    pub fn confirmed(resource: &Resource, owner: &Value, fields: &[FieldValue]) -> Self {
        match Meta::of(owner) {
            None => Self::unknown(&"the owner has no metadata"),
            Some(meta) if fields.iter().all(|wanted| wanted.path.has(owner, &wanted.value)) => {
                Self::object(resource, &meta)
            }
            Some(_) => Self::Mismatch,
        }
    }

    pub fn present(what: &str) -> Self {
        Self::Present(Found { what: text::printable(what), ..Found::default() })
    }

    pub fn unknown(reason: &impl fmt::Display) -> Self {
        Self::Unknown(LookupError { reason: text::excerpt(&reason.to_string(), 400), not_installed: false })
    }

    pub fn unserved(kind: &impl fmt::Display, why: NotServed) -> Self {
        match why {
            NotServed::Stale => Self::unknown(&format_args!("the APIService that serves {kind} is down")),
            NotServed::NotInstalled => {
                Self::Unknown(LookupError { reason: format!("the cluster does not serve {kind}"), not_installed: true })
            }
        }
    }

    /// Whether there is no such object, or not even its kind.
    pub fn is_none(&self) -> bool {
        matches!(self, Self::Absent | Self::Mismatch | Self::Unknown(LookupError { not_installed: true, .. }))
    }

    pub fn word(&self) -> &'static str {
        match self {
            Self::Present(_) => "present",
            Self::Absent | Self::Mismatch => "absent",
            Self::Unknown(_) => "unknown",
        }
    }
}
