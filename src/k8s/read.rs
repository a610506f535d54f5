//! Live reads. None asks for a resource version, so none is served from a stale cache.

use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::client::{Call, Cluster, ObjectRef};
use super::error::{Error, Result};
use super::scope::Scope;
use crate::api::{Meta, PartialObjectMetadata, Resource, keys};

pub(super) const JSON: &str = "application/json";

// With these, a Secret's data never leaves the API server. Plain JSON is for aggregated APIs without that format.
pub(super) const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Enough to hide the round trips, and few enough to leave the API server's concurrency to other clients.
pub const CONCURRENT_LISTS: usize = 16;

// A page is held whole, so its length follows the size of the objects seen so far.
const FIRST_PAGE: usize = 100;
const LONGEST_PAGE: usize = 500;
const PAGE_BYTES: usize = 2 << 20;

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(default)]
    kind: String,
    #[serde(default)]
    metadata: PageMeta,
    /// Parsed one at a time: as a `Value`, an object takes many times the room of its text.
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PageMeta {
    r#continue: String,
}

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

    pub async fn metas(&self, resource: &Resource, scope: &Scope) -> Result<Vec<Meta>> {
        let mut all = Vec::new();
        self.each_meta(resource, scope, |meta| all.push(meta)).await?;
        Ok(all)
    }

    /// Holds one page at a time.
    pub async fn each_meta(&self, resource: &Resource, scope: &Scope, mut visit: impl FnMut(Meta)) -> Result<()> {
        self.each(resource, scope, METADATA_LIST, |object: PartialObjectMetadata| visit(object.metadata)).await
    }

    pub async fn list<T: DeserializeOwned>(&self, resource: &Resource, scope: &Scope) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.each(resource, scope, JSON, |object| all.push(object)).await?;
        Ok(all)
    }

    pub async fn objects(&self, resource: &Resource, scope: &Scope) -> Result<Vec<Value>> {
        let mut all = Vec::new();
        self.each_object(resource, scope, |object| all.push(object)).await?;
        Ok(all)
    }

    pub async fn each_object(&self, resource: &Resource, scope: &Scope, mut visit: impl FnMut(Value)) -> Result<()> {
        self.each(resource, scope, JSON, |object| visit(trimmed(object))).await
    }

    /// As `each_object`, with the metadata as it was before the trimming.
    pub async fn each_whole(
        &self,
        resource: &Resource,
        scope: &Scope,
        mut visit: impl FnMut(Meta, Value),
    ) -> Result<()> {
        self.each(resource, scope, JSON, |object| visit(Meta::of(&object).unwrap_or_default(), trimmed(object))).await
    }

    async fn each<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        scope: &Scope,
        accept: &'static str,
        mut visit: impl FnMut(T),
    ) -> Result<()> {
        let (mut next, mut limit) = (String::new(), FIRST_PAGE);
        loop {
            let given = [("labelSelector", &scope.labels), ("fieldSelector", &scope.fields), ("continue", &next)];
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(given.iter().filter(|(_, value)| !value.is_empty()))
                .finish();
            let path = format!("{}?limit={limit}&{query}", resource.path(&scope.namespace));
            let body = self.send(&Call::new(Method::GET, path, accept)).await?.body;
            let page: Page<'_> = serde_json::from_slice(&body).map_err(|error| Error::unreadable(&error))?;
            // Some kinds leave out `items` when there are none. Any other answer must not pass for an empty list.
            let items = page.items.or_else(|| page.kind.ends_with("List").then(Vec::new));
            let items = items.ok_or_else(|| Error::Unreadable("it is not a list".to_owned()))?;
            for item in &items {
                visit(serde_json::from_str(item.get()).map_err(|error| Error::unreadable(&error))?);
            }
            limit = (PAGE_BYTES * items.len().max(1) / body.len()).clamp(1, LONGEST_PAGE);
            next = page.metadata.r#continue;
            if next.is_empty() {
                return Ok(());
            }
        }
    }
}

/// Drops the two large parts of an object that nothing reads.
pub(super) fn trimmed(mut object: Value) -> Value {
    for (parent, key) in [("/metadata", "managedFields"), ("/metadata/annotations", keys::LAST_APPLIED)] {
        object.pointer_mut(parent).and_then(Value::as_object_mut).map(|fields| fields.remove(key));
    }
    object
}
