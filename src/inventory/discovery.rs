//! Keeps the `RestMapper` up to date with the kinds that the cluster serves.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use http::header::IF_NONE_MATCH;
use http::{HeaderValue, Method};
use tokio::sync::{Mutex, watch};

use super::scope::Scope;
use crate::api::builtin::ApiService;
use crate::api::{RestMapper, rest_mapper};
use crate::k8s::client::Call;
use crate::k8s::kinds::{API_SERVICES, CRDS};
use crate::k8s::{Cluster, Error, Result};
use crate::relations::names::objects::Place;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

/// Discovery trails a change of CRDs or APIServices, so it is read again after each of these pauses.
const FOLLOW_UPS: [Duration; 6] = [
    Duration::from_millis(100),
    Duration::from_millis(400),
    Duration::from_secs(1),
    Duration::from_secs(4),
    Duration::from_secs(15),
    Duration::from_mins(1),
];

pub struct Discovery {
    cluster: Cluster,
    fetched: Mutex<Fetched>,
    current: watch::Sender<Arc<RestMapper>>,
}

#[derive(Default)]
struct Fetched {
    begun: Option<Instant>,
    core: Document,
    groups: Document,
    /// These documents are known to include every CRD, so the mapper is built from them alone.
    is_confirmed: bool,
}

#[derive(Default)]
struct Document {
    etag: Option<HeaderValue>,
    content: rest_mapper::Discovery,
}

impl Discovery {
    pub async fn start(cluster: &Cluster) -> Result<Arc<Self>> {
        let discovery = Self { cluster: cluster.clone(), fetched: Mutex::default(), current: watch::Sender::default() };
        discovery.fresh().await?;
        Ok(Arc::new(discovery))
    }

    pub fn cached(&self) -> Arc<RestMapper> {
        self.current.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<RestMapper>> {
        self.current.subscribe()
    }

    /// The cached mapper, unless that lacks the kind of one of these objects, or one that they define. A CRD may be a
    /// moment old, and have instances already.
    pub async fn knowing(&self, objects: impl IntoIterator<Item = &Place>) -> Result<Arc<RestMapper>> {
        let cached = self.cached();
        let is_known = |it: &Place| {
            cached.preferred(&it.kind).is_ok() && (it.kind != CRDS.kind || cached.defined_by(&it.name).is_some())
        };
        if objects.into_iter().all(is_known) { Ok(cached) } else { self.fresh().await }
    }

    /// A mapper from requests sent after this call began. If nothing has changed, that costs two 304s.
    pub async fn fresh(&self) -> Result<Arc<RestMapper>> {
        let asked = Instant::now();
        let mut fetched = self.fetched.lock().await;
        if fetched.begun.is_none_or(|begun| begun < asked) {
            let begun = Instant::now();
            let (core, groups) =
                tokio::try_join!(self.fetch("/api", &fetched.core), self.fetch("/apis", &fetched.groups))?;
            fetched.is_confirmed &= core.is_none() && groups.is_none();
            fetched.core = core.unwrap_or_else(|| std::mem::take(&mut fetched.core));
            fetched.groups = groups.unwrap_or_else(|| std::mem::take(&mut fetched.groups));
            if !fetched.is_confirmed {
                let mut mapper = RestMapper::new([&fetched.core.content, &fetched.groups.content]);
                fetched.is_confirmed = self.complete(&mut mapper).await?;
                self.current.send_if_modified(|current| {
                    **current != mapper && {
                        *current = Arc::new(mapper);
                        true
                    }
                });
            }
            fetched.begun = Some(begun);
        }
        Ok(self.cached())
    }

    /// An API server that has just started shows no custom kinds, and does not say that it is behind. So
    /// what is missing is taken from the CRDs. Returns true if nothing was missing.
    async fn complete(&self, mapper: &mut RestMapper) -> Result<bool> {
        let crds = match self.cluster.metas(&CRDS, &Scope::all()).await {
            // A tenant may run the commands without this right.
            Err(error) if error.code() == Some(403) => return Ok(false),
            crds => crds?,
        };
        let (shown, mut was_complete) = (mapper.names(), true);
        for crd in crds.iter().filter(|crd| !shown.contains(&crd.name)) {
            let definition = self.cluster.get(CRDS.named(&crd.name)).await?;
            was_complete &= !definition.is_some_and(|definition| mapper.add_defined(definition));
        }
        Ok(was_complete)
    }

    /// None if the document has not changed.
    async fn fetch(&self, path: &str, known: &Document) -> Result<Option<Document>> {
        let call = Call::new(Method::GET, path.to_owned(), AGGREGATED).header(IF_NONE_MATCH, known.etag.clone());
        let response = self.cluster.send(&call).await?;
        if response.is_unchanged {
            return Ok(None);
        }
        let content: rest_mapper::Discovery = response.json()?;
        if content.kind != "APIGroupDiscoveryList" {
            let why = "the cluster has no aggregated discovery; Orderly needs Kubernetes 1.30 or later";
            return Err(Error::Impossible(why));
        }
        Ok(Some(Document { etag: response.etag, content }))
    }

    /// Refreshes the cached mapper whenever kinds come or go, and reads nothing otherwise.
    pub async fn follow(self: Arc<Self>) {
        let watches = [&CRDS, &API_SERVICES].map(|resource| self.cluster.watch_metas(resource, &Scope::all()));
        let mut changes = futures::stream::select_all(watches);
        let (mut done, mut next) = (FOLLOW_UPS.len(), None);
        loop {
            tokio::select! {
                _ = changes.next() => {
                    let soon = tokio::time::Instant::now() + FOLLOW_UPS[0];
                    (done, next) = (0, Some(next.map_or(soon, |next: tokio::time::Instant| next.min(soon))));
                }
                () = tokio::time::sleep_until(next.unwrap_or_else(tokio::time::Instant::now)), if next.is_some() => {
                    let is_settled = self.fresh().await.is_ok_and(|mapper| mapper.stale.is_empty());
                    done = if is_settled { done + 1 } else { (done + 1).min(FOLLOW_UPS.len() - 2) };
                    next = FOLLOW_UPS.get(done).map(|pause| tokio::time::Instant::now() + *pause);
                }
            }
        }
    }
}

impl Cluster {
    /// The APIServices that another server than kube-apiserver backs.
    pub async fn remote_api_services(&self) -> Result<Vec<ApiService>> {
        // The API server labels those that it serves itself, one for each group of CRDs.
        let scope = Scope::all().labelled("!kube-aggregator.kubernetes.io/automanaged");
        let services: Vec<ApiService> = self.list(&API_SERVICES, &scope).await?;
        Ok(services.into_iter().filter(|service| service.spec.service.is_some()).collect())
    }

    /// The API versions of `remote_api_services`, as `group/version`.
    pub async fn aggregated_apis(&self) -> Result<HashSet<String>> {
        let services = self.remote_api_services().await?;
        let parts = services.iter().filter_map(|service| service.metadata.name.split_once('.'));
        Ok(parts.map(|(version, group)| format!("{group}/{version}")).collect())
    }
}
