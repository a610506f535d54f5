//! Which Helm release an object belongs to, and what its records' labels say of it. `inventory::helm` reads them.

pub mod manifest;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::installers::helm_release_of;
use super::marks::is_skipped;
use crate::api::{GroupKind, Meta, Resource, Teardown, keys};
use crate::util::text;

pub const RECORD_SELECTOR: &str = "owner=helm";
pub const RECORD_PREFIX: &str = "sh.helm.release.v1.";

/// A record's `status` label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Deployed,
    Failed,
    Uninstalling,
    Uninstalled,
    /// Such as pending or superseded.
    Other,
}

impl Status {
    pub const LABEL: &str = "status";

    pub fn of(record: &Meta) -> Self {
        let known = [Self::Deployed, Self::Failed, Self::Uninstalling, Self::Uninstalled];
        known.into_iter().find(|status| record.label(Self::LABEL) == Some(status.word())).unwrap_or(Self::Other)
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Deployed => "deployed",
            Self::Failed => "failed",
            Self::Uninstalling => "uninstalling",
            Self::Uninstalled => "uninstalled",
            Self::Other => "unknown",
        }
    }
}

/// Whether a release exists. Of two answers, the greater counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    Gone,
    /// It was uninstalled with `--keep-history`.
    History,
    /// A record has no numeric version.
    Unknown,
    Installed,
}

impl Presence {
    /// No single record says it: old ones are pruned, and `--keep-history` sets `uninstalled` only on the newest.
    pub fn of<'a>(records: impl Iterator<Item = &'a Meta>) -> Self {
        let says = |record| if Status::of(record) == Status::Uninstalled { Self::History } else { Self::Installed };
        let all: Option<Vec<_>> = records.map(|record| Some((revision(record)?, says(record)))).collect();
        all.map_or(Self::Unknown, |all| all.into_iter().max().map_or(Self::Gone, |(_, newest)| newest))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Release {
    pub name: String,
    /// Where its records may be, the likeliest first.
    pub namespaces: Vec<String>,
    /// The Flux `HelmRelease` that installed it, which can name any other namespace for them.
    pub installer: Option<(Resource, String, String)>,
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
        Self { name: name.to_owned(), namespaces: vec![namespace.to_owned()], installer: None }
    }

    /// The release that an object's annotations name.
    pub fn of(object: &Meta) -> Option<Self> {
        Self::installing(object).filter(|_| object.annotations.contains_key(keys::HELM_RELEASE_NAMESPACE))
    }

    /// Also if they give only its name. Flux keeps its records beside the `HelmRelease`.
    pub fn installing(object: &Meta) -> Option<Self> {
        let name = object.annotation(keys::HELM_RELEASE_NAME).filter(|name| is_name(name))?;
        let target = object.annotation(keys::HELM_RELEASE_NAMESPACE).unwrap_or(&object.namespace);
        let places = [Some(target), object.label(keys::FLUX_RELEASE_NAMESPACE)];
        let places = places.into_iter().flatten().filter(|place| text::is_namespace_name(place));
        let mut namespaces: Vec<String> = places.map(str::to_owned).collect();
        namespaces.dedup();
        let installer = helm_release_of(object).map(|(kind, home, name)| (kind, home.to_owned(), name.to_owned()));
        Some(Self { name: name.to_owned(), namespaces, installer })
    }

    fn may_be_in(&self, namespace: &String) -> bool {
        self.installer.is_some() || self.namespaces.contains(namespace)
    }

    pub fn is_of(&self, teardown: &Teardown) -> bool {
        self.may_be_in(&teardown.spec.namespace.name)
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

pub fn is_record(kind: &GroupKind, object: &Meta) -> bool {
    kind.is_any(&[("", "Secret"), ("", "ConfigMap")])
        && object.label("owner") == Some("helm")
        && object.name.starts_with(RECORD_PREFIX)
}

pub fn release_name(record: &Meta) -> &str {
    record.label("name").unwrap_or_default()
}

pub fn revision(record: &Meta) -> Option<u64> {
    record.label("version")?.parse().ok()
}

/// Helm does not delete it. Its CRD or its Namespace takes it all the same, but only once the operator is gone.
pub fn is_kept(object: &Meta) -> bool {
    object.annotations.contains_key(keys::HELM_RESOURCE_POLICY)
}

pub fn is_uninstalling(record: &Meta) -> bool {
    Status::of(record) == Status::Uninstalling
}

/// Of the uninstall that began with the record `uid`, by all the release's records.
pub fn state(uid: &str, records: &[&Meta]) -> State {
    let Some(own) = records.iter().find(|record| record.uid == uid) else { return State::Uninstalled };
    if Status::of(own) == Status::Uninstalled {
        State::Uninstalled
    } else if is_uninstalling(own) && records.iter().all(|record| revision(record) <= revision(own)) {
        State::Uninstalling
    } else {
        State::Superseded
    }
}

/// Whether the live object agrees that `record` is its release's. `namespace` is the one that the record states.
pub fn agrees(object: &Meta, record: &Meta, namespace: &str) -> bool {
    let is_its_record = |release: Release| release.name == release_name(record) && release.may_be_in(&record.namespace);
    Release::of(object).is_some_and(is_its_record)
        && object.annotation(keys::HELM_RELEASE_NAMESPACE) == Some(namespace)
        && object.label(keys::MANAGED_BY) == Some("Helm")
        && !is_kept(object)
        && !is_skipped(object)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::parse;

    #[test]
    fn the_highest_version_decides() {
        for (records, expected) in [
            (vec![], Presence::Gone),
            (vec![("1", "pending-install")], Presence::Installed),
            (vec![("1", "uninstalling")], Presence::Installed),
            (vec![("9", "superseded"), ("10", "uninstalled")], Presence::History),
            (vec![("10", "deployed"), ("9", "uninstalled")], Presence::Installed),
            (vec![("1", "uninstalled"), ("two", "deployed")], Presence::Unknown),
        ] {
            let record = |(version, status)| parse(&format!("{{labels: {{version: '{version}', status: {status}}}}}"));
            let metas: Vec<Meta> = records.iter().copied().map(record).collect();
            assert_eq!(Presence::of(metas.iter()), expected, "{records:?}");
        }
    }
}
