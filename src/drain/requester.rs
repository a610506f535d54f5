//! Deletes objects with the rights of whoever asked for that.

use tokio::sync::OnceCell;

use super::decide::webhooks;
use super::rehearsal;
use crate::api::{Item, Propagation, User, WebhookConfiguration};
use crate::inventory::Scope;
use crate::k8s::access::service_account;
use crate::k8s::kinds::{ADMISSION_POLICIES, MUTATING, NAMESPACES};
use crate::k8s::{Cluster, Deletion, Error, Result};
use crate::util::text;

#[derive(Clone)]
pub struct Requester<'a> {
    cluster: &'a Cluster,
    user: &'a User,
    propagation: Option<Propagation>,
    /// Given if Orderly may not impersonate: all admission that could tell it from the requester.
    admission: Option<Vec<WebhookConfiguration>>,
    /// Read at most once.
    validating: OnceCell<Vec<WebhookConfiguration>>,
}

/// Every webhook configuration, and every validating admission policy in the same form.
pub async fn admission(cluster: &Cluster) -> Result<Vec<WebhookConfiguration>> {
    admission_with(cluster, &OnceCell::new()).await
}

async fn admission_with(
    cluster: &Cluster,
    validating: &OnceCell<Vec<WebhookConfiguration>>,
) -> Result<Vec<WebhookConfiguration>> {
    let all = Scope::all();
    let (mutating, validating, policies) = tokio::try_join!(
        cluster.list(&MUTATING, &all),
        validating.get_or_try_init(|| rehearsal::validating(cluster)),
        cluster.list(&ADMISSION_POLICIES, &all)
    )?;
    Ok([mutating, validating.clone(), policies.iter().map(webhooks::of_policy).collect()].concat())
}

/// Whether the namespace controller could delete an object that admission keeps from Orderly.
pub async fn only_kubernetes_may_delete(cluster: &Cluster, item: &Item) -> bool {
    let (controller, dry_run) = (
        service_account("kube-system", "namespace-controller"),
        Deletion::of(&item.resource, &item.meta, None).dry_run(),
    );
    // Orderly's own dry run comes last, since a refusal that has ended meanwhile says nothing of who may.
    cluster.aggregated_apis().await.is_ok_and(|aggregated| item.allows_dry_run(&aggregated))
        && cluster.delete(dry_run.clone().on_behalf_of(&controller)).await.is_ok()
        && cluster.delete(dry_run).await.is_err_and(|error| error.is_refusal() && error.is_from_admission())
}

impl<'a> Requester<'a> {
    pub async fn new(
        cluster: &'a Cluster,
        user: &'a User,
        propagation: Option<Propagation>,
        may_impersonate: bool,
    ) -> Result<Self> {
        let validating = OnceCell::new();
        let admission = if may_impersonate { None } else { Some(admission_with(cluster, &validating).await?) };
        Ok(Self { cluster, user, propagation, admission, validating })
    }

    pub async fn delete(&self, item: &Item) -> Result<()> {
        self.cluster.delete(self.deletion(item).await?).await
    }

    pub fn with_propagation(&self, propagation: Option<Propagation>) -> Self {
        Self { propagation, ..self.clone() }
    }

    /// Fails if another validating webhook would deny the real DELETE. Without impersonation, `delete` itself fails then.
    pub async fn rehearse(&self, item @ Item { resource, meta, .. }: &Item) -> Result<()> {
        if self.admission.is_some() || !self.is_validated(item).await? {
            return Ok(());
        }
        let deletion = Deletion::of(resource, meta, self.propagation).if_version(Some(&meta.resource_version));
        rehearsal::rehearse(self.cluster, deletion, self.user).await
    }

    /// By its resource version too. Rights were checked when the requester asked, and may have gone since with the
    /// same deletion. So unless other admission has a say, Orderly then deletes as itself.
    pub async fn delete_as_asked(&self, item: &Item) -> Result<()> {
        // With that precondition a namespace would not be drained.
        let version = Some(&*item.meta.resource_version).filter(|_| item.resource.kind != NAMESPACES.kind);
        let as_requester = async { self.cluster.delete(self.deletion(item).await?.if_version(version)).await };
        match as_requester.await {
            Err(error) if error.is_forbidden() || matches!(error, Error::NotAllowed(_)) => {
                if self.is_validated(item).await? {
                    return Err(error);
                }
                self.cluster
                    .delete(Deletion::of(&item.resource, &item.meta, self.propagation).if_version(version))
                    .await
            }
            result => result,
        }
    }

    /// With `may_send` false, only the requester's right is checked.
    pub async fn dry_run(&self, item: &Item, may_send: bool) -> Result<()> {
        if may_send {
            self.cluster.delete(self.deletion(item).await?.dry_run()).await
        } else {
            self.authorize(item).await
        }
    }

    /// Whether another validating webhook sees its DELETE. The item must have all of its labels.
    async fn is_validated(&self, Item { resource, meta, .. }: &Item) -> Result<bool> {
        let all = self.validating().await?;
        let reads_namespace = resource.namespaced && webhooks::first_covering(all, resource).is_some();
        let home = if reads_namespace { self.cluster.meta(NAMESPACES.named(&meta.namespace)).await? } else { None };
        Ok(webhooks::first_matching(all, resource, meta, home.as_ref()).is_some())
    }

    async fn validating(&self) -> Result<&Vec<WebhookConfiguration>> {
        self.validating.get_or_try_init(|| rehearsal::validating(self.cluster)).await
    }

    async fn deletion<'b>(&'b self, item: &'b Item) -> Result<Deletion<'b>> {
        let deletion = Deletion::of(&item.resource, &item.meta, self.propagation);
        let Some(admission) = &self.admission else { return Ok(deletion.on_behalf_of(self.user)) };
        if let Some(name) = webhooks::first_covering(admission, &item.resource) {
            let name = text::excerpt(name, 120);
            return Err(Error::NotAllowed(format!(
                "{name} may refuse that to the requester, and to find out takes --impersonate"
            )));
        }
        self.authorize(item).await.map(|()| deletion)
    }

    async fn authorize(&self, Item { resource, meta, .. }: &Item) -> Result<()> {
        if self.cluster.is_allowed(self.user, "delete", resource, &meta.namespace, &meta.name).await? {
            return Ok(());
        }
        Err(Error::NotAllowed(format!("{} may not delete it", text::printable(&self.user.username))))
    }
}
