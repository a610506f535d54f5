//! What Helm's records say of each release.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use crate::api::Meta;
use crate::relations::helm::{self, Status};
use crate::util::duration;

/// A Helm that was killed leaves its record pending for ever.
const LONGEST_OPERATION: Duration = Duration::from_hours(1);

/// Helm installs `crds/`, waits until they are served, and then writes the first record.
const CRDS_TAKE: Duration = Duration::from_secs(20);

/// Of two answers, the greater counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Gone,
    /// It was uninstalled with `--keep-history`.
    History,
    /// Also of an object that names no release.
    Unknown,
    Installed,
    /// Helm is at work on it.
    Changing,
}

struct Record {
    revision: Option<u64>,
    status: Status,
    changed: Option<Timestamp>,
}

#[derive(Default)]
pub struct Releases {
    /// By name, and then by namespace.
    newest: BTreeMap<String, BTreeMap<String, Record>>,
    /// When first records were made, and workloads too, since old records are pruned.
    installs: BTreeSet<Timestamp>,
}

impl Releases {
    pub fn note(&mut self, meta: &Meta) {
        let modified = meta.label("modifiedAt").and_then(|seconds| Timestamp::from_second(seconds.parse().ok()?).ok());
        let changed = modified.or(meta.creation_timestamp);
        let record = Record { revision: helm::revision(meta), status: Status::of(meta), changed };
        self.installs.extend(
            meta.creation_timestamp.filter(|_| record.revision == Some(1) && record.status != Status::Uninstalled),
        );
        let namesakes = self.newest.entry(helm::release_name(meta).to_owned()).or_default();
        if namesakes.get(&meta.namespace).is_none_or(|known| known.revision < record.revision) {
            namesakes.insert(meta.namespace.clone(), record);
        }
    }

    pub fn note_workload(&mut self, meta: &Meta) {
        let is_installed = meta.owner_references.is_empty() && helm::Release::of(meta).is_some();
        self.installs.extend(meta.creation_timestamp.filter(|_| is_installed));
    }

    /// Whether a CRD that was made then may be from the `crds/` of a release that is still there.
    pub fn has_install_after(&self, created: Timestamp) -> bool {
        self.installs.range(created..=duration::after(created, CRDS_TAKE)).next().is_some()
    }

    /// The namespace and the fate of each release of this name.
    pub fn called(&self, name: &str, now: Timestamp) -> impl Iterator<Item = (&str, Fate)> {
        self.newest.get(name).into_iter().flatten().map(move |(home, record)| (&**home, record.fate(now)))
    }

    pub fn is_changing_in(&self, namespace: &str, now: Timestamp) -> bool {
        self.newest.values().filter_map(|homes| homes.get(namespace)).any(|record| record.fate(now) == Fate::Changing)
    }
}

impl Record {
    fn fate(&self, now: Timestamp) -> Fate {
        let is_recent = self.changed.is_none_or(|changed| duration::between(changed, now) < LONGEST_OPERATION);
        match self.status {
            Status::Uninstalled => Fate::History,
            Status::Other | Status::Uninstalling if is_recent => Fate::Changing,
            _ => Fate::Installed,
        }
    }
}
