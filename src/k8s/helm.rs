//! Reads a Helm release record whole. It holds the chart's values, so only what a decoder picks from it leaves here.

use serde_json::Value;
use tokio::sync::Semaphore;

use super::client::Cluster;
use super::kinds::SECRETS;
use crate::api::error::{Error, Result};
use crate::api::{Meta, Resource};

impl Cluster {
    /// `decode` is also told whether the record is a Secret. Its failure gives `Error::Impossible`.
    /// None if the record is gone.
    pub async fn helm_record<T: Send + 'static>(
        &self,
        resource: &Resource,
        record: &Meta,
        decode: fn(&Value, bool) -> std::result::Result<T, &'static str>,
    ) -> Result<Option<T>> {
        // One at a time, since each may take 32 MiB.
        static TURN: Semaphore = Semaphore::const_new(1);
        let turn = TURN.acquire().await;
        let object = self.get::<Value>(resource.at(&record.namespace, &record.name)).await?;
        let object = object.filter(|object| object.pointer("/metadata/uid").is_some_and(|uid| *uid == *record.uid));
        let Some(object) = object else { return Ok(None) };
        let is_secret = resource.kind == SECRETS.kind;
        let decode = move || {
            let _turn = turn;
            decode(&object, is_secret).map(Some).map_err(Error::Impossible)
        };
        tokio::task::spawn_blocking(decode).await.unwrap_or(Err(Error::PANICKED))
    }
}
