//! What a decision needs to know of the world, and the three answers that it can get.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::api::meta::{GroupKind, Labels, Meta, OwnerRef};
use crate::api::rule::{SecretKeyRef, TypeRef};
use crate::decide::catalog::Unserved;
use crate::decide::resource::Resource;
use crate::decide::text;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Question {
    Named {
        kind: TypeRef,
        namespace: String,
        name: String,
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
    },
    /// With `deep`, the namespace's custom resources are searched too.
    UsedBy {
        object: Target,
        deep: bool,
    },
    External {
        url: String,
        service: Arc<ExternalService>,
    },
    /// Does a Pod or a pod template name the object?
    Mounted(Target),
    /// Is this Job or Pod unfinished?
    Running(Target),
}

/// The object that is being judged.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub kind: GroupKind,
    pub namespace: String,
    pub name: String,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct ExternalService {
    pub canary_url: String,
    pub token: Option<SecretKeyRef>,
    /// DER certificates. None means the system's.
    pub roots: Vec<Vec<u8>>,
    pub interval: Duration,
}

impl Question {
    /// A label for metrics.
    pub fn family(&self) -> &'static str {
        match self {
            Self::Named { .. } | Self::Labelled { .. } | Self::Exact { .. } => "object",
            Self::Declared { .. } => "declared",
            Self::Requester { .. } => "requester",
            Self::HelmRelease { .. } => "helmRelease",
            Self::UsedBy { .. } => "usedBy",
            Self::External { .. } => "external",
            Self::Mounted(_) | Self::Running(_) => "guard",
        }
    }

    /// Which owner is meant. Digests of this are stored on objects: a change restarts their clocks.
    pub fn identity(&self) -> String {
        match self {
            Self::Named { kind, namespace, name } => format!("object {} {namespace} {name}", kind.group_kind()),
            Self::Declared { spelling, namespace, name } => format!("declared {spelling} {namespace} {name}"),
            Self::Labelled { kind, namespace, labels } => {
                format!("labels {} {namespace} {}", kind.group_kind(), selector(labels))
            }
            Self::Exact { owner, .. } | Self::Requester { pod: owner, .. } => format!("uid {}", owner.uid),
            Self::HelmRelease { namespace, name } => format!("helm {namespace} {name}"),
            Self::UsedBy { object, .. } | Self::Mounted(object) | Self::Running(object) => {
                format!("used {} {} {}", object.kind, object.namespace, object.name)
            }
            Self::External { url, .. } => format!("external {url}"),
        }
    }
}

/// Keys and values were checked when the question was made, so they cannot add terms.
pub fn selector(labels: &Labels) -> String {
    labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
}

impl fmt::Display for Question {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = |namespace: &str| if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
        let words = match self {
            Self::Named { kind, namespace, name } => format!("{}/{name}{}", kind.kind, place(namespace)),
            Self::Declared { spelling, namespace, name } => format!("{spelling}/{name}{}", place(namespace)),
            Self::Labelled { kind, namespace, labels } => {
                format!("a {} labelled {}{}", kind.kind, selector(labels), place(namespace))
            }
            Self::Exact { owner, .. } => format!("{owner} with UID {}", owner.uid),
            Self::Requester { pod, kind, .. } => format!("the {kind} behind the requesting {pod}"),
            Self::HelmRelease { namespace, name } => format!("Helm release {name}{}", place(namespace)),
            Self::UsedBy { .. } => "anything that uses it".to_owned(),
            Self::External { url, .. } => url.clone(),
            Self::Mounted(_) => "a Pod or pod template that names it".to_owned(),
            Self::Running(_) => "work that it has not finished".to_owned(),
        };
        out.write_str(&text::printable(&words))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Present(Found),
    /// Positively not there. An error, a time-out or a kind that is not served is never this.
    Absent,
    Unknown(Doubt),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Found {
    /// What was found, in words.
    pub what: String,
    /// Set if the owner is one object.
    pub object: Option<FoundObject>,
    /// Only a search of custom resources finds it, so no watch tells of its going.
    pub by_search: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FoundObject {
    pub reference: OwnerRef,
    pub namespace: String,
    pub deleting: bool,
    /// It is being deleted with `--cascade=orphan`.
    pub orphaning: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Doubt {
    pub reason: String,
    /// The cluster has no such kind, as opposed to a look-up that failed.
    pub not_installed: bool,
}

impl Answer {
    pub fn object(resource: &Resource, meta: &Meta) -> Self {
        let reference = OwnerRef {
            api_version: resource.api_version(),
            kind: resource.kind.kind.clone(),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
            controller: None,
        };
        let what = text::printable(&reference.to_string());
        let orphaning = meta.is_deleting() && meta.finalizers.iter().any(|finalizer| finalizer == "orphan");
        let object =
            FoundObject { reference, namespace: meta.namespace.clone(), deleting: meta.is_deleting(), orphaning };
        Self::Present(Found { what, object: Some(object), by_search: false })
    }

    pub fn present(what: &str) -> Self {
        Self::Present(Found { what: text::printable(what), ..Found::default() })
    }

    pub fn unknown(reason: &impl fmt::Display) -> Self {
        Self::Unknown(Doubt { reason: text::excerpt(&reason.to_string(), 400), not_installed: false })
    }

    pub fn unserved(kind: &impl fmt::Display, why: Unserved) -> Self {
        match why {
            Unserved::Stale => Self::unknown(&format_args!("the APIService that serves {kind} is down")),
            Unserved::NotInstalled => {
                Self::Unknown(Doubt { reason: format!("the cluster does not serve {kind}"), not_installed: true })
            }
        }
    }

    pub fn word(&self) -> &'static str {
        match self {
            Self::Present(_) => "present",
            Self::Absent => "absent",
            Self::Unknown(_) => "unknown",
        }
    }
}
