//! The lookups that a decision can ask for.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::{GroupKind, Labels, Meta, OwnerRef, Resource, RestMapper, SecretKeyRef, TypeRef, is_built_in};
use crate::util::field_path::FieldPath;
use crate::util::text;

/// How often a search is repeated for an object that it found in use, in case a watch of that user has failed.
const SEARCH_INTERVAL: Duration = Duration::from_mins(10);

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

/// When a lookup must be repeated, because no watch tells when its result changes.
#[derive(Clone, Copy)]
pub enum Poll {
    Never,
    Always(Duration),
    WhilePresent(Duration),
    /// While it finds a user that only the search of many kinds can find.
    WhileSearched(Duration),
}

pub struct Cost {
    /// A label for metrics.
    family: &'static str,
    /// It asks a service outside the cluster, which must never slow or fail a CREATE.
    pub is_external: bool,
    pub poll: Poll,
}

impl OwnerQuery {
    pub fn named(kind: TypeRef, namespace: &str, name: &str) -> Self {
        Self::Named { kind, namespace: namespace.to_owned(), name: name.to_owned(), fields: Vec::new() }
    }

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

    pub fn cost(&self) -> Cost {
        let (family, is_external, poll) = match self {
            Self::Named { .. } | Self::Labelled { .. } | Self::Exact { .. } => ("object", false, Poll::Never),
            Self::Declared { .. } => ("declared", false, Poll::Never),
            Self::Requester { .. } => ("requester", false, Poll::Never),
            Self::HelmRelease { .. } => ("helmRelease", false, Poll::Never),
            Self::UsedBy(_) => ("usedBy", false, Poll::Never),
            Self::Mentioned(_) => ("usedBy", false, Poll::WhilePresent(SEARCH_INTERVAL)),
            Self::External { service, .. } => ("external", true, Poll::Always(service.interval)),
            Self::InUse(..) => ("guard", false, Poll::WhileSearched(SEARCH_INTERVAL)),
            Self::Granted(..) | Self::HookListed(_) | Self::HookRunning(_) => {
                ("guard", false, Poll::WhilePresent(SEARCH_INTERVAL))
            }
            Self::Uninstalled(_) | Self::Running(_) => ("guard", false, Poll::Never),
        };
        Cost { family, is_external, poll }
    }

    pub fn family(&self) -> &'static str {
        self.cost().family
    }

    /// Which owner is meant. Digests of this are stored on objects: a change restarts their clocks.
    ///
    /// None for what no rule names, and for the requester, which is known at CREATE only.
    pub fn identity(&self) -> Option<String> {
        Some(match self {
            Self::Named { kind, namespace, name, fields } => {
                format!("object {} {namespace} {name}{}", kind.group_kind(), clause(fields))
            }
            Self::Declared { spelling, namespace, name } => format!("declared {spelling} {namespace} {name}"),
            Self::Labelled { kind, namespace, labels, fields } => {
                format!("labels {} {namespace} {}{}", kind.group_kind(), selector(labels), clause(fields))
            }
            Self::HelmRelease { namespace, name, .. } => format!("helm {namespace} {name}"),
            Self::UsedBy(object) => format!("used {} {} {}", object.kind, object.namespace, object.name),
            Self::External { url, .. } => format!("external {url}"),
            Self::Requester { .. }
            | Self::Exact { .. }
            | Self::Mentioned(_)
            | Self::InUse(..)
            | Self::Uninstalled(_)
            | Self::Running(_)
            | Self::HookRunning(_)
            | Self::Granted(..)
            | Self::HookListed(_) => return None,
        })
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
