//! Live reads of Orderly's own kinds, and of the namespaces that they are about.

use serde_json::Value;

use super::kinds::{NAMESPACES, POLICIES, RULES, TEARDOWNS};
use super::watch::Scope;
use super::{Cluster, Error, Result};
use crate::api::meta::Meta;
use crate::api::teardown::Teardown;
use crate::decide::resource::Resource;
use crate::decide::teardown::inventory::Item;
use crate::decide::teardown::policy::Policies;

impl Cluster {
    pub async fn namespace(&self, name: &str) -> Result<Option<Item>> {
        let Some(body) = self.get::<Value>(NAMESPACES.named(name)).await? else { return Ok(None) };
        let meta = Meta::of(&body).ok_or(Error::Impossible("the Namespace has no metadata"))?;
        Ok(Some(Item { resource: NAMESPACES.clone(), meta, body }))
    }

    /// The record of this very namespace, and never that of an earlier one of the same name.
    pub async fn teardown_of(&self, namespace: &Meta) -> Result<Option<Teardown>> {
        let found = or_not_installed(self.get::<Teardown>(TEARDOWNS.named(&Teardown::name_for(namespace))).await)?;
        Ok(found.filter(|teardown| teardown.spec.namespace.uid == namespace.uid))
    }

    pub async fn policies_for(&self, namespace: &Meta) -> Result<Policies> {
        Ok(Policies::select(&self.all_of(&POLICIES).await?, &namespace.labels))
    }

    pub async fn rules(&self) -> Result<Vec<Value>> {
        self.all_of(&RULES).await
    }

    async fn all_of(&self, resource: &Resource) -> Result<Vec<Value>> {
        or_not_installed(self.objects(resource, &Scope::all()).await)
    }
}

/// The commands work on a cluster that has none of Orderly's CRDs.
pub fn or_not_installed<T: Default>(result: Result<T>) -> Result<T> {
    result.or_else(|error| if error.code() == Some(404) { Ok(T::default()) } else { Err(error) })
}
