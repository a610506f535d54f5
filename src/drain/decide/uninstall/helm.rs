//! Which Helm release an object belongs to, and what its records' labels say of it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::{Meta, Teardown, keys};
use crate::drain::decide::mode::is_skipped;
use crate::util::text;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Release {
    pub name: String,
    /// Where its records may be, the likeliest first.
    pub namespaces: Vec<String>,
}

/// What has become of an uninstall.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Uninstalling,
    /// The record says `uninstalling`, but Helm has stopped asking.
    Unattended,
    Uninstalled,
    /// The release was rolled back.
    Superseded,
}

impl Release {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { name: name.to_owned(), namespaces: vec![namespace.to_owned()] }
    }

    /// The release that an object's annotations name. Flux keeps its records beside the `HelmRelease`.
    pub fn of(object: &Meta) -> Option<Self> {
        let name = object.annotation(keys::HELM_RELEASE_NAME).filter(|name| is_name(name))?;
        let places =
            [Some(object.annotation(keys::HELM_RELEASE_NAMESPACE)?), object.label(keys::FLUX_RELEASE_NAMESPACE)];
        let places = places.into_iter().flatten().filter(|place| text::is_namespace_name(place));
        let mut namespaces: Vec<String> = places.map(str::to_owned).collect();
        namespaces.dedup();
        Some(Self { name: name.to_owned(), namespaces })
    }

    pub fn is_of(&self, teardown: &Teardown) -> bool {
        self.namespaces.contains(&teardown.spec.namespace.name)
            && teardown.spec.release.as_ref().is_some_and(|release| release.name == self.name)
    }
}

/// Who last asked to set a record to `uninstalling`. On a record with any other status, Orderly refused that.
#[derive(Deserialize, Serialize)]
pub struct Uninstaller {
    pub by: String,
    pub at: Timestamp,
}

impl Uninstaller {
    pub fn of(record: &Meta) -> Option<Self> {
        serde_json::from_str(record.annotation(keys::UNINSTALLER)?).ok()
    }
}

pub fn is_name(name: &str) -> bool {
    text::is_domain(name) && text::is_label_value(name)
}

pub fn revision(record: &Meta) -> Option<u64> {
    record.label("version")?.parse().ok()
}

/// Helm does not delete it. Its CRD or its Namespace takes it all the same, but only once the operator is gone.
pub fn is_kept(object: &Meta) -> bool {
    object.annotations.contains_key(keys::HELM_RESOURCE_POLICY)
}

pub fn is_uninstalling(record: &Meta) -> bool {
    record.label("status") == Some("uninstalling")
}

/// Of the uninstall that began with the record `uid`, by all the release's records.
pub fn state(uid: &str, records: &[&Meta]) -> State {
    let Some(own) = records.iter().find(|record| record.uid == uid) else { return State::Uninstalled };
    if own.label("status") == Some("uninstalled") {
        State::Uninstalled
    } else if is_uninstalling(own) && records.iter().all(|record| revision(record) <= revision(own)) {
        State::Uninstalling
    } else {
        State::Superseded
    }
}

/// Whether the live object agrees that `record` is its release's. `namespace` is the one that the record states.
pub fn agrees(object: &Meta, record: &Meta, namespace: &str) -> bool {
    let is_its_record = |release: Release| {
        Some(&*release.name) == record.label("name") && release.namespaces.contains(&record.namespace)
    };
    Release::of(object).is_some_and(is_its_record)
        && object.annotation(keys::HELM_RELEASE_NAMESPACE) == Some(namespace)
        && object.label(keys::MANAGED_BY) == Some("Helm")
        && !is_kept(object)
        && !is_skipped(object)
}
