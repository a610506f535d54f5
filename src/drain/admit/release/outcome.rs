//! The DELETE of a release's object, and what can come of it.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::api::{GroupKind, Meta, Propagation, Teardown, User};
use crate::drain::decide::uninstall::waiting::{self, Verdict};
use crate::drain::decide::uninstall::{self};
use crate::drain::decide::waiting::stored_client_deadline;
use crate::relations::Policies;
use crate::relations::helm::Release;
use crate::relations::helm::manifest::Manifest;
use crate::util::text;

/// One DELETE of an object that names a release.
pub struct Deleted {
    pub release: Release,
    pub kind: GroupKind,
    pub member: Meta,
    /// It is a binding that gives people access.
    pub is_revocation: bool,
    pub user: User,
    pub propagation: Option<Propagation>,
    pub at: Timestamp,
}

#[derive(Clone)]
pub enum Outcome {
    /// No uninstall by this user is under way, or it has nothing to drain.
    Plain,
    /// The object was no member, and only a member's DELETE starts anything.
    Stranger,
    /// With the warning.
    Undrained(String),
    /// `is_told` if the client has had the lines already.
    Refused {
        lines: [String; 2],
        is_told: bool,
    },
    Drain(Arc<Drain>),
    /// A drain is under way, but a read failed.
    Unknown,
}

pub struct Drain {
    /// As it was read.
    pub teardown: Teardown,
    pub run_began: Timestamp,
    pub manifest: Arc<Manifest>,
    pub policies: Policies,
    /// The version of the record that this replica last wrote to.
    pub attended: Arc<Mutex<String>>,
}

impl Drain {
    pub fn verdict(&self, teardown: &Teardown, deleted: &Deleted) -> Verdict {
        if deleted.is_revocation && !teardown.is_cancelled() {
            return Verdict::Allow;
        }
        waiting::verdict(teardown, &deleted.member, uninstall::ends_at(teardown, &self.policies), Timestamp::now())
    }

    /// Whether a DELETE that came then belongs to a run of Helm. A later one must neither wait nor resume the drain.
    pub fn is_attended(&self, teardown: &Teardown, at: Timestamp) -> bool {
        self.manifest.is_being_deleted(at) || stored_client_deadline(teardown).is_none_or(|deadline| at < deadline)
    }
}

pub fn undrained(release: &Release, why: &str) -> Outcome {
    Outcome::Undrained(warn_undrained(release, why))
}

/// Logs it, and gives the client's warning.
pub fn warn_undrained(release: &Release, why: &str) -> String {
    tracing::warn!(namespace = release.namespaces.first(), release = release.name, why, "left a release undrained");
    text::excerpt(&format!("Orderly does not drain release {}: {why}", release.name), 400)
}
