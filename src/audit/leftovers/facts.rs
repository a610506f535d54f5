//! What exists, what is gone, and whether a finding can be trusted yet.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;

use super::cause::{Cause, WORKLOADS};
use super::releases::{Fate, Releases};
use super::suspect::Suspect;
use super::workloads::{Trait, Workloads};
use crate::api::{GroupKind, Resource};
use crate::audit::leaks::Survey;
use crate::audit::leaks::object::Object;
use crate::relations::helm::Release;
use crate::util::duration;

/// A `creationTimestamp` is rounded down to this.
const PRECISION: Duration = Duration::from_secs(1);

pub struct Scan<'a> {
    pub survey: &'a Survey,
    /// None for the whole cluster.
    pub namespace: Option<&'a str>,
    pub unlisted: Vec<&'a Resource>,
    pub began: Timestamp,
    /// An object that is younger may be part of an install.
    pub settled_after: Duration,
}

pub struct Facts<'a> {
    pub scan: &'a Scan<'a>,
    pub releases: &'a Releases,
    pub workloads: &'a Workloads,
    pub terminating: &'a HashSet<String>,
}

impl Scan<'_> {
    /// The kinds that could not be listed, and without which members of this family may have been missed.
    pub fn lacks(&self, cause: Cause) -> Vec<String> {
        let is_skipped = self.namespace.is_some() && cause.is_cluster_scoped();
        let needed = if is_skipped { Vec::new() } else { cause.needs() };
        self.unlisted.iter().filter(|it| it.kind.is_any(&needed)).map(|it| it.qualified()).collect()
    }
}

impl Facts<'_> {
    pub fn has_listed(&self, kinds: &[(&str, &str)]) -> bool {
        kinds.iter().all(|(group, kind)| self.scan.survey.has_listed(group, kind))
    }

    pub fn knows_workloads(&self) -> bool {
        self.has_listed(&WORKLOADS)
    }

    pub fn find(&self, kind: &GroupKind, namespace: &str, name: &str) -> Option<&Object> {
        self.scan.survey.named(namespace, name).iter().find(|object| object.resource.kind == *kind)
    }

    /// Of a kind in the core group.
    pub fn is_gone(&self, kind: &str, namespace: &str, name: &str) -> bool {
        let is_known = !name.is_empty() && self.covers(namespace) && self.has_listed(&[("", kind)]);
        (is_known && self.find(&GroupKind::new("", kind), namespace, name).is_none())
            || (!namespace.is_empty() && self.is_gone("Namespace", "", namespace))
    }

    /// Or is being deleted.
    pub fn is_namespace_gone(&self, name: &str) -> bool {
        self.terminating.contains(name) || self.is_gone("Namespace", "", name)
    }

    pub fn fate(&self, suspect: &Suspect) -> Fate {
        match &suspect.release {
            _ if suspect.is_reconciled => Fate::Installed,
            Some(release) => self.fate_of(release),
            None => Fate::Unknown,
        }
    }

    pub fn fate_of(&self, Release { name, namespaces, installer }: &Release) -> Fate {
        let is_its = |home: &str| installer.is_some() || namespaces.iter().any(|place| place == home);
        let records = self.releases.called(name, self.scan.began).filter(|(home, _)| is_its(home));
        let recorded = records.map(|(_, fate)| fate).max();
        let is_wanted = installer.iter().any(|(flux, home, name)| self.find(&flux.kind, home, name).is_some());
        // Helm can keep its records in a database.
        let is_running = namespaces.iter().any(|home| self.workloads.have(&Trait::Release(home, name)));
        let has_stores = self.has_listed(&[("", "Secret"), ("", "ConfigMap")]);
        let is_seen = |home: &String| (has_stores && self.covers(home)) || self.is_gone("Namespace", "", home);
        let is_installer_seen = installer.iter().all(|(flux, ..)| {
            has_stores && self.covers("") && self.scan.unlisted.iter().all(|other| other.kind != flux.kind)
        });
        let otherwise = if is_wanted || is_running {
            Fate::Installed
        } else if !namespaces.is_empty() && namespaces.iter().all(is_seen) && is_installer_seen {
            Fate::Gone
        } else {
            Fate::Unknown
        };
        recorded.map_or(otherwise, |recorded| recorded.max(otherwise))
    }

    /// Whether no install can explain that it lacks something in these namespaces. If the evidence `is_clear`, or its
    /// release or those namespaces are gone, it need not be old.
    pub fn is_settled(&self, suspect: &Suspect, namespaces: &[&str], is_clear: bool) -> bool {
        let fate = self.fate(suspect);
        let are_gone = !namespaces.is_empty() && namespaces.iter().all(|name| self.is_namespace_gone(name));
        // Kinds are listed one after another, so what came during the scan may have been missed.
        let least = if is_clear || are_gone || fate <= Fate::History { PRECISION } else { Duration::MAX };
        fate != Fate::Changing
            && !namespaces.iter().any(|name| self.releases.is_changing_in(name, self.scan.began))
            && self.has_passed(suspect.created, least.min(self.scan.settled_after))
    }

    pub fn has_passed(&self, since: Option<Timestamp>, period: Duration) -> bool {
        since.is_some_and(|since| duration::between(since, self.scan.began) >= period)
    }

    /// To end a sentence with, if its release has been uninstalled.
    pub fn release_clause(&self, suspect: &Suspect) -> String {
        let removed = suspect.release.as_ref().filter(|_| self.fate(suspect) <= Fate::History);
        removed.map(|release| format!("; its Helm release {} is gone", release.name)).unwrap_or_default()
    }

    fn covers(&self, namespace: &str) -> bool {
        self.scan.namespace.is_none_or(|only| only == namespace)
    }
}
