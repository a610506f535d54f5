//! The kinds of owner, and which question each puts for a given object.

use std::sync::Arc;

use super::question::{ExternalService, Question, Target};
use crate::api::keys;
use crate::api::meta::{GroupKind, Labels, OwnerRef};
use crate::api::rule::TypeRef;
use crate::api::user::User;
use crate::decide::catalog::type_and_name;
use crate::decide::template::{Template, Values};
use crate::decide::text;

#[derive(Clone, Debug)]
pub enum Owner {
    Named { kind: TypeRef, namespace: Option<Template>, name: Template, track: bool },
    Labelled { kind: TypeRef, namespace: Option<Template>, labels: Vec<(String, Template)> },
    Declared,
    Requester { kind: String },
    HelmRelease { namespace: Option<Template>, name: Template },
    UsedBy,
    External { url: Template, service: Arc<ExternalService> },
}

impl Owner {
    /// None if the owner cannot be named for this object. `requester` is given only during its CREATE.
    pub fn question(&self, kind: &GroupKind, values: Values<'_>, requester: Option<&User>) -> Option<Question> {
        let here = || values.object.namespace.clone();
        let place = |template: &Option<Template>| match template {
            Some(template) => template.fill(values).filter(|namespace| text::is_namespace_name(namespace)),
            None => Some(here()),
        };
        let label_value = |template: &Template| template.fill(values).filter(|value| text::is_label_value(value));
        Some(match self {
            Self::Named { kind, namespace, name, .. } => {
                let name = name.fill(values).filter(|name| text::is_object_name(name))?;
                Question::Named { kind: kind.clone(), namespace: place(namespace)?, name }
            }
            Self::Labelled { kind, namespace, labels } => {
                let filled = labels.iter().map(|(key, value)| Some((key.clone(), label_value(value)?)));
                Question::Labelled {
                    kind: kind.clone(),
                    namespace: place(namespace)?,
                    labels: filled.collect::<Option<Labels>>()?,
                }
            }
            Self::Declared => {
                let (spelling, name) = type_and_name(values.object.annotation(keys::OWNER)?.trim()).ok()?;
                Question::Declared { spelling: spelling.to_owned(), namespace: here(), name: name.to_owned() }
            }
            Self::Requester { kind } => Question::Requester {
                pod: requesting_pod(requester?, &values.object.namespace)?,
                namespace: here(),
                kind: kind.clone(),
            },
            Self::HelmRelease { namespace, name } => Question::HelmRelease {
                namespace: place(namespace).filter(|found| !found.is_empty())?,
                name: label_value(name)?,
            },
            Self::UsedBy => {
                let name = Some(values.object.name.clone()).filter(|name| !name.is_empty())?;
                Question::UsedBy { object: Target { kind: kind.clone(), namespace: here(), name }, deep: false }
            }
            Self::External { url, service } => {
                Question::External { url: url.fill_url(values)?, service: service.clone() }
            }
        })
    }

    /// Whether a real owner reference may express this owner, if it lives where one can point.
    pub fn may_reference(&self) -> bool {
        matches!(self, Self::Named { track: false, .. } | Self::Declared | Self::Requester { .. })
    }

    pub fn kind(&self) -> Option<&TypeRef> {
        match self {
            Self::Named { kind, .. } | Self::Labelled { kind, .. } => Some(kind),
            _ => None,
        }
    }
}

/// The API server puts the Pod that a token is bound to in the user's extras.
fn requesting_pod(user: &User, namespace: &str) -> Option<OwnerRef> {
    let (home, _) = user.username.strip_prefix("system:serviceaccount:")?.split_once(':')?;
    let extra = |key: &str| user.extra.get(key)?.first().cloned();
    let name = extra(keys::POD_NAME_EXTRA).filter(|name| home == namespace && text::is_object_name(name))?;
    Some(OwnerRef {
        api_version: "v1".into(),
        kind: "Pod".into(),
        name,
        uid: extra(keys::POD_UID_EXTRA)?,
        controller: None,
    })
}
