//! The Secrets and ServiceAccounts that a spec names.

use serde_json::Value;

use super::{Certainty, Reference, in_object};
use crate::api::GroupKind;
use crate::util::text;

/// Of one object. Each costs a request, and a tenant can name any number.
pub const MAX_NAMED: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Secret,
    ServiceAccount,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Credential {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

#[derive(Debug)]
pub struct Named {
    pub credential: Credential,
    pub field: String,
    /// A cleanup still uses such a one if it exists, but its absence explains nothing.
    pub is_optional: bool,
}

/// Each once, and optional ones last. `home` is the object's own namespace.
pub fn named_by(kind: &GroupKind, object: &Value, home: &str) -> Vec<Named> {
    let mut references = in_object(kind, object, Certainty::WellKnown);
    references.sort_by_key(|reference| (reference.is_optional(), reference.name));
    let mut all: Vec<Named> = Vec::new();
    for found in references.iter().filter_map(|reference| Named::of(reference, home)) {
        if all.len() < MAX_NAMED && all.iter().all(|known| known.credential != found.credential) {
            all.push(found);
        }
    }
    all
}

impl Named {
    fn of(reference: &Reference<'_>, home: &str) -> Option<Self> {
        let kind = match reference.known?.kind {
            "Secret" => Kind::Secret,
            "ServiceAccount" => Kind::ServiceAccount,
            _ => return None,
        };
        let (namespace, name) = (reference.namespace().unwrap_or(home), reference.name);
        (text::is_domain(name) && text::is_namespace_name(namespace)).then(|| Self {
            credential: Credential { kind, namespace: namespace.to_owned(), name: name.to_owned() },
            field: text::excerpt(reference.field, 60),
            is_optional: reference.is_optional(),
        })
    }
}
