//! Live lists of one kind, page by page. None asks for a resource version, so none is served from a stale cache.

use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::scope::Scope;
use crate::api::{Meta, PartialObjectMetadata, Resource, Teardown, keys};
use crate::k8s::client::Call;
use crate::k8s::kinds::NAMESPACES;
use crate::k8s::read::JSON;
use crate::k8s::{Cluster, Error, Result};
use crate::util::text::url_encoded;

// With this, a Secret's data never leaves the API server. Plain JSON is for aggregated APIs without that format.
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

// A page is held whole, so its length follows the size of the objects seen so far.
const FIRST_PAGE: usize = 100;
const LONGEST_PAGE: usize = 500;
const PAGE_BYTES: usize = 2 << 20;
const BETWEEN_PAUSES: usize = 32;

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

/// How much of each object is read: its `Meta` alone, or all of it as a `Value`.
pub trait Form {
    const ACCEPT: &str = JSON;
    type Sent: DeserializeOwned;

    fn of(sent: Self::Sent) -> Self;
}

impl Form for Meta {
    const ACCEPT: &str = METADATA_LIST;
    type Sent = PartialObjectMetadata;

    fn of(sent: PartialObjectMetadata) -> Self {
        sent.metadata
    }
}

impl Form for Value {
    type Sent = Self;

    fn of(sent: Self) -> Self {
        trimmed(sent)
    }
}

/// The metadata is as it was before the trimming.
impl Form for (Meta, Value) {
    type Sent = Value;

    fn of(sent: Value) -> Self {
        (Meta::of(&sent).unwrap_or_default(), trimmed(sent))
    }
}

impl Cluster {
    pub async fn metas(&self, resource: &Resource, scope: &Scope) -> Result<Vec<Meta>> {
        let mut all = Vec::new();
        self.each(resource, scope, |meta| all.push(meta)).await?;
        Ok(all)
    }

    pub async fn list<T: DeserializeOwned>(&self, resource: &Resource, scope: &Scope) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.pages(resource, scope, JSON, |object| all.push(object)).await?;
        Ok(all)
    }

    /// The named namespace, which needs no right to list, or else all of them.
    pub async fn namespaces(&self, only: Option<&str>) -> Result<Vec<Meta>> {
        match only {
            Some(name) => self.meta(NAMESPACES.named(name)).await.map(Vec::from_iter),
            None => self.metas(&NAMESPACES, &Scope::all()).await,
        }
    }

    /// Every object of one of Orderly's kinds, untyped, since a stored one may be invalid.
    pub async fn all_of(&self, resource: &Resource) -> Result<Vec<Value>> {
        let mut all = Vec::new();
        let listed = self.each(resource, &Scope::all(), |object| all.push(object)).await;
        self.or_not_installed(resource, listed.map(|()| all)).await
    }

    /// The Teardowns or `ReleaseTeardowns` with these labels that can be read, the oldest first.
    pub async fn teardowns(&self, resource: &Resource, labels: &str) -> Result<Vec<Teardown>> {
        let mut all = Vec::new();
        let keep = |object: Value| all.extend(Teardown::deserialize(&object).ok());
        let listed = self.each(resource, &Scope::all().labelled(labels), keep).await;
        all.sort_by_key(|teardown| teardown.spec.requested_at);
        self.or_not_installed(resource, listed.map(|()| all)).await
    }

    /// Keeps two pages at most. The type that `visit` takes says how much is read.
    pub async fn each<T: Form>(&self, resource: &Resource, scope: &Scope, mut visit: impl FnMut(T)) -> Result<()> {
        self.pages(resource, scope, T::ACCEPT, |sent| visit(T::of(sent))).await
    }

    async fn pages<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        scope: &Scope,
        accept: &'static str,
        mut visit: impl FnMut(T),
    ) -> Result<()> {
        let fetch = async |next: &str, limit: usize| {
            let given = [("labelSelector", &*scope.labels), ("fieldSelector", &*scope.fields), ("continue", next)];
            let given = given.iter().filter(|(_, value)| !value.is_empty());
            let query: Vec<String> = given.map(|(key, value)| format!("{key}={}", url_encoded(value))).collect();
            let path = format!("{}?limit={limit}&{}", resource.path(&scope.namespace), query.join("&"));
            Ok::<_, Error>(self.send(&Call::new(Method::GET, path, accept)).await?.body)
        };
        let mut fetched = Some(fetch("", FIRST_PAGE).await?);
        while let Some(body) = fetched {
            let page: Page<'_> = serde_json::from_slice(&body).map_err(|error| Error::unreadable(&error))?;
            // Some kinds leave out `items` when there are none. Any other answer must not pass for an empty list.
            let items = page.items.or_else(|| page.kind.ends_with("List").then(Vec::new));
            let items = items.ok_or_else(|| Error::Unreadable("it is not a list".to_owned()))?;
            let (next, limit) = (page.metadata.r#continue, PAGE_BYTES * items.len().max(1) / body.len());
            let next_page = async {
                if next.is_empty() { Ok(None) } else { fetch(&next, limit.clamp(1, LONGEST_PAGE)).await.map(Some) }
            };
            // The API server works on the next page meanwhile, once the pauses have let its request out.
            let this_page = async {
                for (number, item) in items.iter().enumerate() {
                    if number % BETWEEN_PAUSES == 1 && !next.is_empty() {
                        tokio::task::yield_now().await;
                    }
                    visit(serde_json::from_str(item.get()).map_err(|error| Error::unreadable(&error))?);
                }
                Ok(())
            };
            fetched = tokio::try_join!(next_page, this_page)?.0;
        }
        Ok(())
    }
}

/// Drops the two large parts of an object that nothing reads.
pub(super) fn trimmed(mut object: Value) -> Value {
    for (parent, key) in [("/metadata", "managedFields"), ("/metadata/annotations", keys::LAST_APPLIED)] {
        object.pointer_mut(parent).and_then(Value::as_object_mut).map(|fields| fields.remove(key));
    }
    object
}
