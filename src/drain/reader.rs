//! Who reads a deletion's objects: the server, or the caller of a command.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::decide::TeardownMode;
use crate::api::{Item, Meta, keys};
use crate::inventory::{Changes, Discovery};
use crate::k8s::kinds::{NAMESPACES, POLICIES};
use crate::k8s::{Cluster, Error, Result};
use crate::relations::Policies;

#[derive(Clone)]
pub struct Reader {
    pub cluster: Cluster,
    pub discovery: Arc<Discovery>,
    pub changes: Changes,
    pub own_namespace: String,
    /// Which namespaces are drained.
    pub mode: TeardownMode,
    /// In which namespaces releases are drained, and DELETEs are held.
    pub uninstalls: TeardownMode,
    pub is_command: bool,
    /// Limits how many drains list all their members at once.
    pub turns: Option<Arc<Semaphore>>,
}

impl Reader {
    /// A command does not know the server's settings, so it takes the defaults.
    pub async fn for_command(cluster: &Cluster) -> Result<Self> {
        Ok(Self {
            cluster: cluster.clone(),
            discovery: Discovery::start(cluster).await?,
            changes: Changes::by_namespace(cluster),
            own_namespace: keys::DEFAULT_NAMESPACE.to_owned(),
            mode: TeardownMode::All,
            uninstalls: TeardownMode::All,
            is_command: true,
            turns: None,
        })
    }

    pub async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        self.turns.as_ref()?.acquire().await.ok()
    }

    /// None for what the caller of a command may not read. A tenant must be able to run the commands.
    pub fn unless_hidden<T>(&self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if self.is_command && error.is_forbidden() => Ok(None),
            result => result.map(Some),
        }
    }

    /// With its body, for `spec.finalizers` and the conditions.
    pub async fn namespace(&self, name: &str) -> Result<Option<Item>> {
        let Some(body) = self.cluster.get::<Value>(NAMESPACES.named(name)).await? else { return Ok(None) };
        let meta = Meta::of(&body).ok_or(Error::Impossible("the Namespace has no metadata"))?;
        Ok(Some(Item::new(NAMESPACES.clone(), meta, body)))
    }

    /// Those that select the namespace. None if they are hidden.
    pub async fn policies(&self, namespace: &Meta) -> Result<Option<Policies>> {
        let all = self.unless_hidden(self.cluster.all_of(&POLICIES).await)?;
        Ok(all.map(|all| Policies::select(&all, &namespace.labels)))
    }
}
