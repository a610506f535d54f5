//! Reads who names what in a namespace, and keeps only the names.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::{Owners, Session};
use crate::cluster::Result;
use crate::cluster::inventory::CONCURRENT_LISTS;
use crate::cluster::kinds::CRDS;
use crate::cluster::watch::Scope;
use crate::decide::ownership::question::{Answer, Found, Target};
use crate::decide::ownership::usage::{self, Name};
use crate::decide::resource::Resource;

/// For each name, one user of it, and whether that is a Pod or has a pod template.
pub type Usage = HashMap<Name, (bool, String)>;

/// For each string in a custom resource, one that holds it.
pub type Mentions = HashMap<String, Arc<str>>;

impl Session<'_> {
    pub(super) async fn used_by(&self, object: &Target, deep: bool) -> Answer {
        let shallow = self.named_by(object, false).await;
        if !deep || shallow != Answer::Absent {
            return shallow;
        }
        match self.mentions.once(object.namespace.clone(), self.owners.mentions(&object.namespace)).await {
            Ok(mentions) => match mentions.get(&object.name).map(|user| Answer::present(user)) {
                Some(Answer::Present(found)) => Answer::Present(Found { by_search: true, ..found }),
                _ => Answer::Absent,
            },
            Err(why) => Answer::unknown(&format_args!("custom resources could not be searched: {why}")),
        }
    }

    pub(super) async fn named_by(&self, object: &Target, pods_only: bool) -> Answer {
        match self.usage.once(object.namespace.clone(), self.owners.usage(&object.namespace)).await {
            Ok(usage) => {
                let mut users =
                    usage::spellings(&object.kind, &object.name).into_iter().filter_map(|name| usage.get(&name));
                users
                    .find(|(runs_pods, _)| *runs_pods || !pods_only)
                    .map_or(Answer::Absent, |(_, user)| Answer::present(user))
            }
            Err(error) => Answer::unknown(&error),
        }
    }
}

fn describe(resource: &Resource, object: &Value) -> String {
    format!("{}/{}", resource.kind.kind, object["metadata"]["name"].as_str().unwrap_or_default())
}

impl Owners {
    async fn usage(&self, namespace: &str) -> Result<Arc<Usage>> {
        let mut usage = Usage::new();
        for resource in usage::users() {
            let runs_pods = usage::runs_pods(&resource.kind);
            let note = |user: Value| {
                for name in usage::names_in(&resource.kind, &user) {
                    if runs_pods || !usage.contains_key(&name) {
                        usage.insert(name, (runs_pods, describe(&resource, &user)));
                    }
                }
            };
            self.cluster.each_object(&resource, &Scope::within(namespace), note).await?;
        }
        Ok(Arc::new(usage))
    }

    async fn mentions(&self, namespace: &str) -> std::result::Result<Arc<Mentions>, String> {
        let catalog = self.discovery.fresh().await.map_err(|error| error.to_string())?;
        // A dead aggregated API, such as a metrics adapter, holds no custom resources. A group of CRDs does.
        if !catalog.stale.is_empty() {
            let crds = self.cluster.metas(&CRDS, &Scope::all()).await.map_err(|error| error.to_string())?;
            let has_crds =
                |group: &str| crds.iter().any(|crd| crd.name.split_once('.').is_some_and(|(_, of)| of == group));
            if let Some((group, _)) = catalog.stale.iter().find(|(group, _)| has_crds(group)) {
                return Err(format!("discovery of {group} is stale"));
            }
        }
        let custom = catalog.namespace_content().filter(|resource| resource.is_custom());
        let searches: Vec<_> = custom.map(|resource| self.mentions_in(resource, namespace).boxed()).collect();
        let found: Vec<Mentions> = stream::iter(searches)
            .buffer_unordered(CONCURRENT_LISTS)
            .try_collect()
            .await
            .map_err(|error| error.to_string())?;
        Ok(Arc::new(found.into_iter().flatten().collect()))
    }

    async fn mentions_in(&self, resource: &Resource, namespace: &str) -> Result<Mentions> {
        let mut mentions = Mentions::new();
        let note = |object: Value| {
            let user: Arc<str> = describe(resource, &object).into();
            mentions.extend(usage::mentions(&object).into_iter().map(|name| (name.to_owned(), user.clone())));
        };
        self.cluster.each_object(resource, &Scope::within(namespace), note).await?;
        Ok(mentions)
    }
}
