//! The kinds of owner, and the query that each makes for a given object.

use std::sync::Arc;

use super::mistakes::{can_be_name, is_placeholder};
use super::query::{ExternalService, FieldValue, OwnerQuery, Target};
use super::template::{Template, Values};
use crate::api::rest_mapper::type_and_name;
use crate::api::{GroupKind, Labels, Meta, OwnerRef, TypeRef, User, keys};
use crate::relations::helm::{self, Release};
use crate::relations::kinds;
use crate::relations::rbac::Account;
use crate::util::field_path::FieldPath;
use crate::util::text;

#[derive(Clone, Debug)]
pub enum Owner {
    Named { object: ObjectOwner, name: Template, track: bool },
    Labelled { object: ObjectOwner, labels: Vec<(String, Template)> },
    Declared,
    Requester { kind: String },
    HelmRelease { namespace: Option<Template>, name: Template },
    UsedBy,
    External { url: Template, service: Arc<ExternalService> },
}

/// What the owners that are found by name and by labels have in common.
#[derive(Clone, Debug)]
pub struct ObjectOwner {
    pub kind: TypeRef,
    pub namespace: Option<Template>,
    /// The entries of `where`: the path as written, the path, and its value.
    pub fields: Vec<(String, FieldPath, Template)>,
    pub is_optional: bool,
}

impl ObjectOwner {
    fn fields(&self, values: Values<'_>) -> Option<Vec<FieldValue>> {
        let fill = |(field, path, value): &(String, FieldPath, Template)| {
            Some(FieldValue { field: field.clone(), path: path.clone(), value: value.fill(values)? })
        };
        self.fields.iter().map(fill).collect()
    }
}

impl Owner {
    /// None if the owner cannot be named for this object. `requester` is given only during its CREATE.
    pub fn query(&self, kind: &GroupKind, values: Values<'_>, requester: Option<&User>) -> Option<OwnerQuery> {
        let here = || values.object.namespace.clone();
        let place = |template: &Option<Template>| match template {
            Some(template) => template.fill(values).filter(|namespace| text::is_namespace_name(namespace)),
            None => Some(here()),
        };
        let label_value = |template: &Template| template.fill(values).filter(|value| text::is_label_value(value));
        Some(match self {
            Self::Named { object, name, .. } => OwnerQuery::Named {
                name: name.fill(values).filter(|name| can_be_name(&object.kind.group_kind(), name))?,
                kind: object.kind.clone(),
                namespace: place(&object.namespace)?,
                fields: object.fields(values)?,
            },
            Self::Labelled { object, labels } => {
                let filled = labels.iter().map(|(key, value)| Some((key.clone(), label_value(value)?)));
                OwnerQuery::Labelled {
                    kind: object.kind.clone(),
                    namespace: place(&object.namespace)?,
                    labels: filled.collect::<Option<Labels>>()?,
                    fields: object.fields(values)?,
                }
            }
            Self::Declared => {
                let declared = type_and_name(values.object.annotation(keys::OWNER)?.trim()).ok();
                let (spelling, name) = declared.filter(|(_, name)| !is_placeholder(name))?;
                OwnerQuery::Declared { spelling: spelling.to_owned(), namespace: here(), name: name.to_owned() }
            }
            Self::Requester { kind } => OwnerQuery::Requester {
                pod: requesting_pod(requester?, &values.object.namespace)?,
                namespace: here(),
                kind: kind.clone(),
            },
            Self::HelmRelease { namespace, name } => OwnerQuery::HelmRelease {
                namespace: place(namespace).filter(|found| !found.is_empty())?,
                name: name.fill(values).filter(|name| helm::is_name(name))?,
                with_history: is_needed_by_rollback(kind),
            },
            Self::UsedBy => {
                OwnerQuery::UsedBy(Some(Target::new(kind, values.object)).filter(|object| !object.name.is_empty())?)
            }
            Self::External { url, service } => {
                OwnerQuery::External { url: url.fill_url(values)?, service: service.clone() }
            }
        })
    }

    /// The name that this object gives its owner, if no object can have it.
    pub fn impossible_name(&self, values: Values<'_>) -> Option<String> {
        let Self::Named { object, name, .. } = self else { return None };
        name.fill(values).filter(|name| !can_be_name(&object.kind.group_kind(), name))
    }

    /// Whether a real owner reference may express this owner, if it lives where one can point.
    pub fn may_reference(&self) -> bool {
        match self {
            Self::Named { track, .. } => !track,
            Self::Declared | Self::Requester { .. } => true,
            Self::Labelled { .. } | Self::HelmRelease { .. } | Self::UsedBy | Self::External { .. } => false,
        }
    }

    /// Whether it can be an object of this kind, which could then orphan its dependents.
    pub fn may_be(&self, kind: &GroupKind) -> bool {
        match self {
            Self::Named { object, .. } | Self::Labelled { object, .. } => object.kind.group_kind() == *kind,
            Self::Declared => true,
            Self::Requester { kind: wanted } => *wanted == kind.kind,
            Self::HelmRelease { .. } | Self::UsedBy | Self::External { .. } => false,
        }
    }

    /// What an object's creator must do to name it. None if it is no violation to leave it unnamed.
    pub fn how_to_name(&self) -> Option<String> {
        match self {
            Self::Declared => Some(format!("annotate it {}=TYPE/NAME, such as deployment/web", keys::OWNER)),
            Self::Requester { kind } => Some(format!("create it from a {kind} of its own namespace")),
            Self::Named { .. }
            | Self::Labelled { .. }
            | Self::HelmRelease { .. }
            | Self::UsedBy
            | Self::External { .. } => None,
        }
    }

    pub fn object(&self) -> Option<&ObjectOwner> {
        match self {
            Self::Named { object, .. } | Self::Labelled { object, .. } => Some(object),
            Self::Declared
            | Self::Requester { .. }
            | Self::HelmRelease { .. }
            | Self::UsedBy
            | Self::External { .. } => None,
        }
    }
}

/// A rollback runs no install hook again, so it relies on what those made. A Job or a Pod has done its work.
fn is_needed_by_rollback(kind: &GroupKind) -> bool {
    !kinds::can_run(kind)
}

/// The Helm release that installed the object, in each place where its records may be.
pub fn installing_release(object: &Meta) -> Vec<OwnerQuery> {
    let Some(Release { name, namespaces, .. }) = Release::installing(object) else { return Vec::new() };
    let release = |namespace| OwnerQuery::HelmRelease { namespace, name: name.clone(), with_history: true };
    namespaces.into_iter().map(release).collect()
}

/// The API server puts the Pod that a token is bound to in the user's extras.
fn requesting_pod(user: &User, namespace: &str) -> Option<OwnerRef> {
    let home = Account::of_user(&user.username)?.namespace;
    let extra = |key: &str| user.extra.get(key)?.first().cloned();
    let name = extra(keys::POD_NAME_EXTRA).filter(|name| home == namespace && text::is_object_name(name))?;
    let uid = extra(keys::POD_UID_EXTRA)?;
    Some(OwnerRef { api_version: "v1".into(), kind: "Pod".into(), name, uid, ..OwnerRef::default() })
}
