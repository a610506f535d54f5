//! Deletes the members of a release with the rights of whoever uninstalls it.

use super::decide::webhooks;
use crate::api::{Item, Propagation, User, WebhookConfiguration};
use crate::k8s::kinds::{ADMISSION_POLICIES, MUTATING, VALIDATING};
use crate::k8s::{Cluster, Deletion, Error, Result, Scope};
use crate::util::text;

pub struct Requester<'a> {
    cluster: &'a Cluster,
    user: &'a User,
    propagation: Option<Propagation>,
    /// Given if Orderly may not impersonate: all admission that could tell it from the requester.
    admission: Option<Vec<WebhookConfiguration>>,
}

/// Every webhook configuration, and every validating admission policy in the same form.
pub async fn admission(cluster: &Cluster) -> Result<Vec<WebhookConfiguration>> {
    let all = Scope::all();
    let (mutating, validating, policies) = tokio::try_join!(
        cluster.list(&MUTATING, &all),
        cluster.list(&VALIDATING, &all),
        cluster.objects(&ADMISSION_POLICIES, &all)
    )?;
    Ok([mutating, validating, policies.iter().map(webhooks::of_policy).collect()].concat())
}

impl<'a> Requester<'a> {
    pub async fn new(
        cluster: &'a Cluster,
        user: &'a User,
        propagation: Option<Propagation>,
        may_impersonate: bool,
    ) -> Result<Self> {
        let admission = if may_impersonate { None } else { Some(admission(cluster).await?) };
        Ok(Self { cluster, user, propagation, admission })
    }

    pub async fn delete(&self, item: &Item) -> Result<()> {
        self.cluster.delete(self.deletion(item).await?).await
    }

    /// With `may_send` false, only the requester's right is checked.
    pub async fn dry_run(&self, item: &Item, may_send: bool) -> Result<()> {
        if may_send {
            self.cluster.delete(self.deletion(item).await?.dry_run()).await
        } else {
            self.authorize(item).await
        }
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
