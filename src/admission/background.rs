//! Moves a handler's long lists to the main thread. On the review thread they would delay all other reviews.

use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use crate::k8s::{Cluster, Error, Result};

/// The main thread and its client.
#[derive(Clone)]
pub struct Background {
    pub runtime: Handle,
    pub cluster: Cluster,
}

impl Background {
    /// The work stops if the review is given up.
    pub async fn run<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        AbortOnDropHandle::new(self.runtime.spawn(work)).await.map_err(|_| Error::PANICKED)?
    }
}
