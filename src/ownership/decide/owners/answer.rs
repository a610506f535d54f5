//! What a lookup finds.

use std::fmt;

use jiff::Timestamp;
use serde_json::Value;

use super::query::{CustomOwner, FieldValue, OwnerQuery, Target};
use crate::api::{Meta, NotServed, OwnerRef, Propagation, Resource};
use crate::util::text;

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
        let reference = reference_to(resource, meta);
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

    pub fn found(&self) -> Option<&Found> {
        if let Self::Present(found) = self { Some(found) } else { None }
    }

    /// Why the lookup failed. A kind that the cluster lacks is no failure.
    pub fn failure(&self) -> Option<&LookupError> {
        if let Self::Unknown(failure @ LookupError { not_installed: false, .. }) = self { Some(failure) } else { None }
    }

    /// Whether there is no such object, or not even its kind.
    pub fn is_none(&self) -> bool {
        self.found().is_none() && self.failure().is_none()
    }

    pub fn word(&self) -> &'static str {
        match self {
            Self::Present(_) => "present",
            Self::Absent | Self::Mismatch => "absent",
            Self::Unknown(_) => "unknown",
        }
    }
}

impl CustomOwner {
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

impl LookupError {
    /// In words.
    pub fn of(&self, sought: &impl fmt::Display) -> String {
        format!("{sought} could not be looked up: {}", self.reason)
    }
}

pub fn reference_to(resource: &Resource, owner: &Meta) -> OwnerRef {
    OwnerRef {
        api_version: resource.api_version(),
        kind: resource.kind.kind.clone(),
        name: owner.name.clone(),
        uid: owner.uid.clone(),
        ..OwnerRef::default()
    }
}
