//! Finds the objects behind each need of one cleanup, and labels them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use futures::{FutureExt, StreamExt, stream};
use serde_json::Value;

use super::Context;
use crate::api::builtin::view;
use crate::api::{Meta, Resource, keys};
use crate::holds::decide::Record;
use crate::holds::decide::needs::{self, Name, Need, Needs};
use crate::holds::{Holds, labels};
use crate::inventory::{Scope, SharedReads};
use crate::k8s::kinds::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES, SECRETS, SERVICE_ACCOUNTS};
use crate::k8s::{Cluster, Result};
use crate::relations::helm::Release;
use crate::relations::rbac::{Account, Binding, Grants};
use crate::util::duration::backoff;

/// Of one kind from one list, such as the Secrets that an object owns.
const MAX_LABELLED: usize = 128;
const CONCURRENT_WRITES: usize = 8;

type Listed<T> = Result<Arc<[T]>>;

/// A pruner deletes many objects at once, and they all ask for the same lists.
#[derive(Default)]
pub struct Lists {
    /// By kind and namespace.
    bindings: SharedReads<(&'static Resource, String), Listed<Binding>>,
    /// By namespace: each Secret that has an owner, with that owner's UID.
    owned_secrets: SharedReads<String, Listed<(String, Name)>>,
}

pub struct Labeller {
    pub context: Arc<Context>,
    pub needs: Needs,
    /// The holder's release, if that is being drained. Its other members wait without a label.
    pub drained: Option<Release>,
}

impl Labeller {
    /// The needs run side by side, so that a slow list or a refused write costs only its own.
    pub async fn run(&self) -> Result<()> {
        if !self.is_in_reach(&self.needs.holder.namespace).await? {
            return Ok(());
        }
        join_all(self.needs.all.iter().map(|need| self.label_need(need).boxed())).await.into_iter().collect()
    }

    async fn label_need(&self, need: &Need) -> Result<()> {
        match need {
            Need::Named(kind, names) => match labels::resource_of(kind) {
                Some(resource) => self.label_all(resource, names.clone()).await,
                None => Ok(()),
            },
            Need::Accounts(names) => {
                let (accounts, rbac) =
                    tokio::join!(self.label_all(&SERVICE_ACCOUNTS, names.clone()), self.label_rbac(names));
                accounts.and(rbac)
            }
            Need::OwnedSecrets => {
                let (cluster, holder) = (&self.context.background.cluster, &self.needs.holder);
                let list = owned_secrets(cluster, &holder.namespace);
                let all = self.context.listed.owned_secrets.read(holder.namespace.clone(), list).await?;
                let owned =
                    all.iter().filter(|(owner, _)| *owner == holder.uid).map(|(_, name)| name.clone()).collect();
                self.label_all(&SECRETS, owned).await
            }
        }
    }

    /// A ClusterRole comes last, since any of the lists may show that people have it too.
    async fn label_rbac(&self, names: &BTreeSet<Name>) -> Result<()> {
        let accounts: Vec<Account> =
            names.iter().cloned().map(|(namespace, name)| Account { namespace, name }).collect();
        // The holder's own namespace is listed apart, since that matters most and is quick.
        let home = &*self.needs.holder.namespace;
        let beside = (!home.is_empty()).then_some((&**ROLE_BINDINGS, home));
        let mut parts = Vec::new();
        for (resource, namespace) in beside.into_iter().chain([(&**CLUSTER_ROLE_BINDINGS, ""), (&**ROLE_BINDINGS, "")])
        {
            parts.push(self.label_bindings(resource, namespace, &accounts));
        }
        let (mut all, mut result) = (Grants::default(), Ok(()));
        for (grants, labelled) in join_all(parts).await {
            all.merge(grants);
            result = result.and(labelled);
        }
        self.label_all(&CLUSTER_ROLES, all.roles(&CLUSTER_ROLES)).await.and(result)
    }

    async fn label_bindings(
        &self,
        resource: &'static Resource,
        namespace: &str,
        accounts: &[Account],
    ) -> (Grants, Result<()>) {
        let list = bindings(&self.context.background.cluster, resource, namespace);
        let listed = match self.context.listed.bindings.read((resource, namespace.to_owned()), list).await {
            Ok(listed) => listed,
            Err(error) => return (Grants::default(), Err(error)),
        };
        let is_listed_apart = |home: &str| home != namespace && home == self.needs.holder.namespace;
        let grants =
            Grants::of(accounts, listed.iter().filter(|binding| !is_listed_apart(&binding.metadata.namespace)));
        drop(listed);
        let labelled = tokio::join!(
            self.label_all(resource, grants.bindings.clone()),
            self.label_all(&ROLES, grants.roles(&ROLES))
        );
        (grants, labelled.0.and(labelled.1))
    }

    async fn label_all(&self, resource: &Resource, names: BTreeSet<Name>) -> Result<()> {
        let writes: Vec<_> =
            names.into_iter().take(MAX_LABELLED).map(|name| self.label(resource, name).boxed()).collect();
        stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).collect::<Vec<_>>().await.into_iter().collect()
    }

    async fn is_in_reach(&self, namespace: &str) -> Result<bool> {
        Ok(Holds::unverified(&self.context.lists).reach(namespace).await?.is_some())
    }

    /// Tries until the review's deadline: many holders may be writing to one Secret at once.
    async fn label(&self, resource: &Resource, (namespace, name): Name) -> Result<()> {
        let (cluster, holder) = (&self.context.background.cluster, &self.needs.holder);
        if namespace != holder.namespace && !self.is_in_reach(&namespace).await? {
            return Ok(());
        }
        let mut failures = 0;
        loop {
            let object = cluster.meta(resource.at(&namespace, &name)).await?.filter(needs::can_be_held);
            let Some(object) = object.filter(|it| self.drained.is_none() || Release::of(it) != self.drained) else {
                return Ok(());
            };
            let known = Record::of(&object).verified(|text, signature| self.context.signer.has_signed(text, signature));
            let Some(record) = known.with_holder(holder.clone(), |text| self.context.signer.sign(text)) else {
                return Ok(());
            };
            match labels::store(cluster, resource, &object, Some(&record)).await {
                Err(error) if error.is_stale_write() || (error.is_transient() && !error.is_from_admission()) => {}
                Err(error) => {
                    let kind = &resource.kind.kind;
                    tracing::warn!(%error, kind, namespace, name, "cannot set the label {}", keys::HELD);
                    return Err(error);
                }
                Ok(()) => return Ok(()),
            }
            failures += 1;
            tokio::time::sleep(backoff(failures, Duration::from_millis(2), Duration::from_millis(100))).await;
        }
    }
}

async fn bindings(cluster: &Cluster, resource: &Resource, namespace: &str) -> Listed<Binding> {
    let mut all = Vec::new();
    let keep = |binding: Value| {
        let mut binding: Binding = view(&binding);
        // The whole cluster's are kept at once.
        binding.metadata.labels.clear();
        binding.metadata.annotations.clear();
        all.push(binding);
    };
    cluster.each(resource, &Scope::within(namespace), keep).await?;
    Ok(all.into())
}

async fn owned_secrets(cluster: &Cluster, namespace: &str) -> Listed<(String, Name)> {
    let mut all = Vec::new();
    let keep = |Meta { namespace, name, owner_references, .. }| {
        all.extend(owner_references.into_iter().map(|owner| (owner.uid, (namespace.clone(), name.clone()))));
    };
    cluster.each(&SECRETS, &Scope::within(namespace), keep).await?;
    Ok(all.into())
}
