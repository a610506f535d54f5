//! What `status` says of a namespace or a release.

use crate::api::teardown::{NextStep, Widened};
use crate::api::{Abandoned, Blocked, Deleted, Meta, Phase, Teardown, TeardownStatus};
use crate::drain::decide::Finding;
use crate::drain::decide::step::record;
use crate::inventory::Interest;
use crate::k8s::kinds::{NAMESPACES, RELEASE_TEARDOWNS, TEARDOWNS};
use crate::util::count;
use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

/// A Teardown's phases, and the two states that need none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Stage {
    #[default]
    Active,
    Gone,
    #[serde(untagged)]
    Deleting(Phase),
}

impl fmt::Display for Stage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deleting(phase) => write!(out, "{phase:?}"),
            _ => write!(out, "{self:?}"),
        }
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NamespaceReport {
    pub namespace: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    pub uid: String,
    pub phase: Stage,
    pub message: String,
    pub teardown: Option<String>,
    pub requester: Option<String>,
    pub since: Option<Timestamp>,
    pub terminating: bool,
    pub deleted: u32,
    pub deletions: Vec<Deleted>,
    pub remaining: u32,
    pub blocked_count: u32,
    pub blocked_resources: Vec<Blocked>,
    /// Objects that are waited for, but not yet long enough to count as blocked.
    pub awaited: Vec<Blocked>,
    /// In an Active namespace, the objects whose own deletions have not ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stuck: Vec<Blocked>,
    /// What the drain will delete next if it makes no progress.
    pub next_step: Option<NextStep>,
    /// What it has deleted ahead of its order, and why.
    pub widened: Vec<Widened>,
    pub abandoned_count: u32,
    pub abandoned: Vec<Abandoned>,
    /// How many kinds the caller may not list.
    pub hidden_kinds: usize,
    /// All that the caller may not read, as `plural.group`. The rest of the report does not account for it.
    pub unseen: Vec<String>,
    /// What it was worked out from, besides the namespace and the record.
    #[serde(skip)]
    pub sources: Vec<Interest>,
}

impl NamespaceReport {
    pub fn unrecorded(namespace: &Meta, phase: Stage) -> Self {
        Self {
            namespace: namespace.name.clone(),
            uid: namespace.uid.clone(),
            phase,
            message: "it is not being deleted".to_owned(),
            since: namespace.deletion_timestamp,
            terminating: namespace.is_deleting(),
            ..Self::default()
        }
    }

    pub fn diagnosed(namespace: &Meta, status: &TeardownStatus) -> Self {
        let report = Self::unrecorded(namespace, Stage::Deleting(Phase::Terminating)).with_status(status);
        Self { abandoned_count: 0, abandoned: Vec::new(), ..report }
    }

    /// For a caller who sees only a part of the namespace, or not its record.
    pub fn partial(namespace: &Meta, remaining: u32, findings: &[Finding]) -> Self {
        let blocked: Vec<Blocked> =
            findings.iter().filter(|finding| finding.is_blocked).map(|finding| finding.entry.clone()).collect();
        let phase = match (blocked.is_empty(), namespace.is_deleting()) {
            (false, _) => Phase::Blocked,
            (true, true) => Phase::Terminating,
            (true, false) => Phase::Draining,
        };
        let message = match findings.first() {
            Some(Finding { entry, .. }) => format!("waiting for {}/{}, as far as you can see", entry.kind, entry.name),
            None => "what it waits for is not among the things that you can see".to_owned(),
        };
        let report = Self::unrecorded(namespace, Stage::Deleting(phase));
        Self { message, remaining, blocked_count: count(blocked.len()), blocked_resources: blocked, ..report }
    }

    /// The caller may not read Teardowns.
    pub fn without_record(mut self) -> Self {
        self.unseen.push(TEARDOWNS.qualified());
        self
    }

    pub fn is_record_hidden(&self) -> bool {
        self.unseen.contains(&TEARDOWNS.qualified())
    }

    pub fn recorded(teardown: &Teardown, terminating: bool) -> Self {
        let spec = &teardown.spec;
        let report = Self {
            namespace: spec.namespace.name.clone(),
            release: spec.release.as_ref().map(|release| release.name.clone()),
            uid: spec.namespace.uid.clone(),
            phase: Stage::Deleting(Phase::Draining),
            message: "Orderly has not begun; if this lasts, check that it is running".to_owned(),
            teardown: Some(teardown.name().to_owned()),
            requester: spec.requester.as_ref().map(|user| user.username.clone()),
            since: Some(spec.requested_at),
            terminating,
            ..Self::default()
        };
        teardown.status.iter().fold(report, Self::with_status)
    }

    pub fn gone(&self) -> Self {
        let (namespace, uid) = (self.namespace.clone(), self.uid.clone());
        Self {
            namespace,
            release: self.release.clone(),
            uid,
            phase: Stage::Gone,
            message: "it no longer exists".to_owned(),
            ..Self::default()
        }
    }

    fn with_status(self, status: &TeardownStatus) -> Self {
        Self {
            phase: Stage::Deleting(status.phase),
            message: status.message.clone(),
            deleted: status.deleted.iter().map(|kind| kind.count).sum(),
            deletions: record::deletions(status),
            remaining: status.remaining,
            blocked_count: status.blocked_count,
            blocked_resources: status.blocked_resources.clone(),
            next_step: status.next_step.clone(),
            widened: status.widened.clone(),
            abandoned_count: status.abandoned_count,
            abandoned: status.abandoned.clone(),
            ..self
        }
    }

    /// Adds what the Teardown does not list. Its own findings win: only the controller knows which writes failed.
    pub fn with_findings(self, findings: Vec<Finding>) -> Self {
        let place = |entry: &Blocked| entry.namespace.clone().unwrap_or_else(|| self.namespace.clone());
        let is_new = |entry: &Blocked| {
            let is_it =
                |known: &Blocked| (&known.kind, &known.name, place(known)) == (&entry.kind, &entry.name, place(entry));
            !self.blocked_resources.iter().any(is_it)
        };
        Self { awaited: findings.into_iter().map(|finding| finding.entry).filter(is_new).collect(), ..self }
    }

    /// What can change it.
    pub fn interests(&self) -> Vec<Interest> {
        let records = if self.release.is_some() { &RELEASE_TEARDOWNS } else { &TEARDOWNS };
        let record = Interest::new(records, "", self.teardown.as_deref().unwrap_or_default());
        [&self.sources[..], &[record, Interest::new(&NAMESPACES, "", &self.namespace)]].concat()
    }

    pub fn is_over(&self) -> bool {
        use Phase::{Cancelled, Completed, CompletedWithResidue};
        matches!(self.phase, Stage::Deleting(Cancelled | Completed | CompletedWithResidue) | Stage::Gone)
    }
}
