//! Resolves each `OwnerQuery` with live reads.

mod external;
mod hooks;
mod objects;
mod releases;
mod search;
mod usage;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::decide::{Dependent, OwnerQuery, OwnerState, Pending, Target};
use crate::api::{Meta, Resource};
use crate::inventory::{Discovery, Listed, Memo, SharedReads};
use crate::k8s::kinds::NAMESPACES;
use crate::k8s::{Cluster, Error, Result};
use crate::relations::rbac::Binding;
use crate::runtime::metrics::METRICS;

pub use self::hooks::is_running_hook;
pub use self::usage::WatchedUser;

/// A deletion never starts on lists of owners, or a namespace, that were read longer ago.
const BATCH_LASTS: Duration = Duration::from_millis(500);

/// The error is the owner's state when a lookup ends early: `Absent` or `Unknown`.
type Found<T> = std::result::Result<T, OwnerState>;

/// A resource, a namespace and a name.
type Address = (Arc<Resource>, String, String);

impl From<Error> for OwnerState {
    fn from(error: Error) -> Self {
        Self::unknown(&error)
    }
}

pub struct OwnerLookup {
    cluster: Cluster,
    discovery: Arc<Discovery>,
    /// Where the tokens of external owners are.
    own_namespace: String,
    /// Kinds that Orderly may not list are taken to use nothing, except under `usedBy`.
    skips_forbidden: bool,
    shared: Shared,
}

/// What all batches share. None of it lets one rest on a read that began before it asked.
#[derive(Default)]
struct Shared {
    metas: SharedReads<Address, Result<Option<Arc<Meta>>>>,
    /// By namespace.
    usage: SharedReads<String, Listed<usage::Usage>>,
    search: SharedReads<(), Listed<search::Mentions>>,
    /// The namespaces that wait for the next search.
    unsearched: Mutex<HashSet<String>>,
    releases: SharedReads<(), Listed<Vec<releases::Release>>>,
    /// By namespace, which is empty for the cluster-scoped ones.
    bindings: SharedReads<String, Result<Arc<[Binding]>>>,
    decoded: releases::Decoded,
    clients: external::Clients,
}

/// One review, or one batch of the reconciler. Lists are read once for it, and single objects every time.
pub struct LookupBatch<'a> {
    owners: &'a OwnerLookup,
    /// Never set for a batch that a deletion rests on.
    pub watched_user: Option<&'a (dyn Fn(&Target) -> WatchedUser + Sync)>,
    begun: Instant,
    memos: Memos,
}

#[derive(Default)]
struct Memos {
    // These last for `BATCH_LASTS`.
    namespaces: Memo<String, Result<Option<Arc<Meta>>>>,
    /// For `Labelled`, `HelmRelease` and `HookRunning`.
    answers: Memo<OwnerQuery, Found<OwnerState>>,
    /// The owners of users, by UID.
    ancestors: Memo<String, Found<Arc<Meta>>>,

    // These last as their `Listing` says. The first two are by namespace.
    usage: Memo<String, Listed<usage::Usage>>,
    search: Memo<String, Listed<search::Mentions>>,
    releases: Memo<(), Listed<Vec<releases::Release>>>,
}

impl OwnerLookup {
    pub fn new(cluster: &Cluster, discovery: &Arc<Discovery>, own_namespace: &str) -> Self {
        let (cluster, discovery, own_namespace) = (cluster.clone(), discovery.clone(), own_namespace.to_owned());
        Self { cluster, discovery, own_namespace, skips_forbidden: false, shared: Shared::default() }
    }

    pub fn skipping_forbidden(self, skips_forbidden: bool) -> Self {
        Self { skips_forbidden, ..self }
    }

    async fn meta(&self, resource: &Arc<Resource>, namespace: &str, name: &str) -> Result<Option<Arc<Meta>>> {
        let read = Box::pin(async { Ok(self.cluster.meta(resource.at(namespace, name)).await?.map(Arc::new)) });
        self.shared.metas.read((resource.clone(), namespace.to_owned(), name.to_owned()), read).await
    }

    pub fn batch(&self) -> LookupBatch<'_> {
        LookupBatch { owners: self, watched_user: None, begun: Instant::now(), memos: Memos::default() }
    }
}

impl LookupBatch<'_> {
    /// Forgets what is too old for the next deletion to rest on.
    pub fn refresh(&mut self) {
        let memos = &mut self.memos;
        if self.begun.elapsed() > BATCH_LASTS {
            (memos.namespaces, memos.answers, memos.ancestors) = Default::default();
            self.begun = Instant::now();
        }
        memos.usage.forget_expired();
        memos.search.forget_expired();
        memos.releases.forget_expired();
    }

    /// None for a cluster-scoped object's empty namespace.
    pub async fn namespace(&self, name: &str) -> Result<Option<Arc<Meta>>> {
        if name.is_empty() {
            return Ok(None);
        }
        self.memos.namespaces.once(name.to_owned(), self.owners.meta(&NAMESPACES, "", name)).await
    }

    /// Calls `decide` until it needs no more lookups. `intercept` sees each query first, and may supply its result.
    pub async fn resolve<T>(
        &self,
        dependent: &mut Dependent<'_>,
        decide: impl Fn(&Dependent<'_>) -> Pending<T>,
        intercept: impl Fn(&OwnerQuery) -> Option<OwnerState>,
    ) -> T {
        loop {
            let query = match decide(dependent) {
                Ok(decision) => return decision,
                Err(query) => *query,
            };
            let answer = match intercept(&query) {
                Some(answer) => answer,
                None => self.ask(&query).await,
            };
            dependent.answers.push((query, answer));
        }
    }

    /// As `resolve`, but a lookup that has not ended by `limit` gives `Unknown`.
    pub async fn resolve_by<T>(
        &self,
        limit: Instant,
        dependent: &mut Dependent<'_>,
        decide: impl Fn(&Dependent<'_>) -> Pending<T>,
        intercept: impl Fn(&OwnerQuery) -> Option<OwnerState>,
    ) -> T {
        let too_slow = |_: &OwnerQuery| Some(OwnerState::unknown(&"the look-up took too long"));
        match tokio::time::timeout_at(limit.into(), self.resolve(dependent, &decide, intercept)).await {
            Ok(decided) => decided,
            Err(_) => self.resolve(dependent, decide, too_slow).await,
        }
    }

    pub async fn ask(&self, query: &OwnerQuery) -> OwnerState {
        let (owners, answers) = (self.owners, &self.memos.answers);
        // The rarer lookups are boxed to keep the future of every review small.
        let answer = match query {
            OwnerQuery::Named { kind, namespace, name, fields } if !fields.is_empty() => {
                Box::pin(owners.confirmed(kind, namespace, name, fields)).await
            }
            OwnerQuery::Named { kind, namespace, name, .. } => {
                owners.named(&kind.group_kind(), |mapper| mapper.resolve(kind), namespace, name).await
            }
            OwnerQuery::Declared { spelling, namespace, name } => {
                owners.named(spelling, |mapper| mapper.spelled(spelling), namespace, name).await
            }
            OwnerQuery::Exact { owner, namespace } => owners.exact(owner, namespace).await,
            OwnerQuery::Requester { pod, namespace, kind } => owners.requester(pod, namespace, kind).await,
            OwnerQuery::Labelled { kind, namespace, labels, fields } => {
                Box::pin(answers.once(query.clone(), owners.labelled(kind, namespace, labels, fields))).await
            }
            OwnerQuery::HelmRelease { namespace, name, with_history } => {
                Box::pin(answers.once(query.clone(), owners.helm_release(namespace, name, *with_history))).await
            }
            OwnerQuery::UsedBy(object) => Box::pin(self.used_by(object)).await,
            OwnerQuery::InUse(object, leaving) => Box::pin(self.in_use(object, leaving.as_deref())).await,
            OwnerQuery::Mentioned(object) => Box::pin(self.mentioned(object, None, false)).await,
            OwnerQuery::Uninstalled(owner) => Box::pin(owners.uninstalled(owner)).await,
            OwnerQuery::Running(object) => Box::pin(owners.running(object)).await,
            OwnerQuery::HookRunning(namespace) => {
                Box::pin(answers.once(query.clone(), owners.running_hook(namespace))).await
            }
            OwnerQuery::Granted(object, release) => Box::pin(self.granted(object, release)).await,
            OwnerQuery::HookListed(object) => Box::pin(self.release_with_hook(object)).await,
            OwnerQuery::External { url, service } => Ok(Box::pin(owners.external(url, service)).await),
        };
        let (Ok(answer) | Err(answer)) = answer;
        METRICS.lookups.get_or_create(&[("owner", query.family()), ("answer", answer.word())]).inc();
        answer
    }
}
