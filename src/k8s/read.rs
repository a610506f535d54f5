//! Live reads of one object. None asks for a resource version, so none is served from a stale cache.

use http::Method;
use k8s_openapi::apimachinery::pkg::version::Info;
use serde::de::DeserializeOwned;

use super::client::{Call, Cluster, ObjectRef};
use crate::api::error::{Error, Result};
use crate::api::{Meta, PartialObjectMetadata};

pub const JSON: &str = "application/json";

// With this, a Secret's data never leaves the API server. Plain JSON is for aggregated APIs without that format.
pub(super) const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

impl Cluster {
    /// None only if the API server reports this object as not found. A kind that is not served is an error.
    pub async fn get<T: DeserializeOwned>(&self, at: ObjectRef<'_>) -> Result<Option<T>> {
        self.get_as(at, JSON).await
    }

    pub async fn meta(&self, at: ObjectRef<'_>) -> Result<Option<Meta>> {
        Ok(self.get_as::<PartialObjectMetadata>(at, METADATA).await?.map(|object| object.metadata))
    }

    async fn get_as<T: DeserializeOwned>(&self, at: ObjectRef<'_>, accept: &'static str) -> Result<Option<T>> {
        match self.send(&Call::new(Method::GET, at.path()?, accept)).await {
            Ok(response) => response.json().map(Some),
            Err(error) if error.is_not_found(at.name) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn minor_version(&self) -> Result<u32> {
        let version: Info = self.send(&Call::new(Method::GET, "/version".to_owned(), JSON)).await?.json()?;
        // Managed platforms add a `+`.
        version.minor.trim_end_matches('+').parse().map_err(|_| Error::Unreadable("it gives no version".to_owned()))
    }
}
