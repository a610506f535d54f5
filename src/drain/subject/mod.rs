//! What a drain is about: a namespace, a Helm release, or the objects of a file. A subject lists its members.
//!
//! The driver and the commands read a deletion through `Subject::read`. `Snapshot::step` says what comes next.

mod disks;
mod items;
pub mod members;
pub mod namespace;
mod snapshot;
mod uninstall;

pub use self::snapshot::{Depth, Known, Members, Snapshot};
pub use self::uninstall::Uninstall;
use super::Reader;
use super::cascade;
use super::decide::cascade::Cascade;
use crate::api::Teardown;
use crate::k8s::Result;

/// Its Teardown says which one.
pub enum Subject {
    Namespace,
    /// A release or a file.
    Uninstall(Box<Uninstall>),
}

impl Subject {
    pub fn of(teardown: &Teardown) -> Self {
        if teardown.spec.release.is_some() { Self::Uninstall(Box::default()) } else { Self::Namespace }
    }

    /// Reads at least as deep as `depth`. `last` is what `Depth::Awaited` builds on.
    pub async fn read(
        &mut self,
        reader: &Reader,
        teardown: &Teardown,
        depth: Depth,
        last: Option<Snapshot>,
    ) -> Result<Snapshot> {
        match self {
            Self::Namespace => Box::pin(namespace::read(reader, teardown, depth, last)).await,
            Self::Uninstall(uninstall) => Box::pin(uninstall.read(reader, teardown)).await,
        }
    }

    /// What the drain of the snapshot's members would destroy beyond them.
    pub async fn cascades(&self, reader: &Reader, snapshot: &Snapshot) -> Result<Vec<Cascade>> {
        match (self, &snapshot.namespace) {
            (Self::Uninstall(uninstall), _) => uninstall.cascades(reader, snapshot).await,
            (Self::Namespace, None) => Ok(Vec::new()),
            (Self::Namespace, Some(namespace)) => {
                cascade::of_namespace(reader, &namespace.meta, snapshot.items()).await
            }
        }
    }
}

impl Snapshot {
    /// For a command that only looks.
    pub async fn take(reader: &Reader, teardown: &Teardown, depth: Depth) -> Result<Self> {
        Subject::of(teardown).read(reader, teardown, depth, None).await
    }
}
