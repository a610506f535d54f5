//! Answers the questions that decisions ask about owners, each by live reads.

mod external;
mod objects;
mod shared_reads;
mod usage;

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::discovery::Discovery;
use super::kinds::NAMESPACES;
use super::{Cluster, Result};
use crate::api::meta::Meta;
use crate::decide::ownership::case::{Case, Pending};
use crate::decide::ownership::question::{Answer, Question};
use crate::metrics::METRICS;

pub struct Owners {
    cluster: Cluster,
    discovery: Arc<Discovery>,
    /// Where the tokens of external owners are.
    own_namespace: String,
    reads: shared_reads::SharedReads,
    clients: external::Clients,
}

/// One review, or one batch of the reconciler. Lists are read once for it, and single objects every time.
pub struct Session<'a> {
    owners: &'a Owners,
    namespaces: Memo<String, Result<Option<Arc<Meta>>>>,
    /// For `Labelled` and `HelmRelease`.
    listed: Memo<Question, Answer>,
    usage: Memo<String, Result<Arc<usage::Usage>>>,
    mentions: Memo<String, std::result::Result<Arc<usage::Mentions>, String>>,
}

impl Owners {
    pub fn new(cluster: &Cluster, discovery: &Arc<Discovery>, own_namespace: &str) -> Self {
        Self {
            cluster: cluster.clone(),
            discovery: discovery.clone(),
            own_namespace: own_namespace.to_owned(),
            reads: shared_reads::SharedReads::default(),
            clients: external::Clients::default(),
        }
    }

    pub fn session(&self) -> Session<'_> {
        Session {
            owners: self,
            namespaces: Memo::default(),
            listed: Memo::default(),
            usage: Memo::default(),
            mentions: Memo::default(),
        }
    }
}

impl Session<'_> {
    /// None for a cluster-scoped object's empty namespace.
    pub async fn namespace(&self, name: &str) -> Result<Option<Arc<Meta>>> {
        if name.is_empty() {
            return Ok(None);
        }
        self.namespaces.once(name.to_owned(), self.owners.reads.meta(&self.owners.cluster, &NAMESPACES, "", name)).await
    }

    /// Calls `decide` until it has all its answers. `intercept` sees each question first, and may answer it.
    pub async fn settle<T>(
        &self,
        case: &mut Case<'_>,
        decide: impl Fn(&Case<'_>) -> Pending<T>,
        intercept: impl Fn(&Question) -> Option<Answer>,
    ) -> T {
        loop {
            let question = match decide(case) {
                Ok(decision) => return decision,
                Err(question) => *question,
            };
            let answer = match intercept(&question) {
                Some(answer) => answer,
                None => self.ask(&question).await,
            };
            case.answers.push((question, answer));
        }
    }

    pub async fn ask(&self, question: &Question) -> Answer {
        let owners = self.owners;
        // The rarer look-ups are boxed to keep the future of every review small.
        let answer = match question {
            Question::Named { kind, namespace, name } => {
                owners.named(&kind.group_kind(), |catalog| catalog.resolve(kind), namespace, name).await
            }
            Question::Declared { spelling, namespace, name } => {
                owners.named(spelling, |catalog| catalog.spelled(spelling), namespace, name).await
            }
            Question::Exact { owner, namespace } => owners.exact(owner, namespace).await,
            Question::Requester { pod, namespace, kind } => owners.requester(pod, namespace, kind).await,
            Question::Labelled { kind, namespace, labels } => {
                Box::pin(self.listed.once(question.clone(), owners.labelled(kind, namespace, labels))).await
            }
            Question::HelmRelease { namespace, name } => {
                Box::pin(self.listed.once(question.clone(), owners.helm_release(namespace, name))).await
            }
            Question::UsedBy { object, deep } => Box::pin(self.used_by(object, *deep)).await,
            Question::Mounted(object) => Box::pin(self.named_by(object, true)).await,
            Question::Running(object) => Box::pin(owners.running(object)).await,
            Question::External { url, service } => Box::pin(owners.external(url, service)).await,
        };
        METRICS.lookups.get_or_create(&[("owner", question.family()), ("answer", answer.word())]).inc();
        answer
    }
}

struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceCell<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    async fn once(&self, key: K, read: impl Future<Output = V>) -> V {
        let cell = self.0.lock().entry(key).or_default().clone();
        cell.get_or_init(|| read).await.clone()
    }
}
