//! A cluster under its rules, for the commands that say what Orderly would do and change nothing.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::ensure;
use jiff::Timestamp;

use super::args::RuleArgs;
use crate::api::{Meta, RestMapper, RuleStatus, status_of};
use crate::inventory::Discovery;
use crate::k8s::kinds::RULES;
use crate::k8s::{Cluster, Result};
use crate::ownership::decide::budget::is_halted;
use crate::ownership::decide::{Environment, Rule, RuleSet, WatchHistory};
use crate::ownership::lookup::OwnerLookup;

pub struct Preview {
    pub cluster: Cluster,
    discovery: Arc<Discovery>,
    pub mapper: Arc<RestMapper>,
    /// The installed rules, and the given ones in their place or beside them.
    pub rules: RuleSet,
    /// The installed rules could not be read.
    pub is_partial: bool,
    /// By rule name, for those that have reached `maxPerHour`.
    pub halted: BTreeSet<String>,
    watches: WatchHistory,
    pub own_namespace: String,
}

impl Preview {
    pub async fn open(cluster: &Cluster, args: RuleArgs) -> anyhow::Result<Self> {
        let discovery = Discovery::start(cluster).await?;
        ensure!(args.rules.is_empty() || !args.given.is_empty(), "--rules holds no OwnershipRule");
        // A tenant may not read them, and on a cluster without Orderly no role covers them.
        let (installed, is_partial) = match cluster.all_of(&RULES).await {
            Err(error) if error.is_forbidden() => (Vec::new(), true),
            installed => (installed?, false),
        };
        let given = args.given.into_iter().map(|(name, rule)| (name, Ok(rule)));
        let rules = RuleSet::new(installed.iter().map(RuleSet::entry).chain(given).collect());
        let halted = installed.iter().filter_map(|object| {
            let rule = rules.get(Some(Meta::name_of(object)))?;
            is_halted(status_of::<RuleStatus>(object).budget.as_ref(), rule).then(|| rule.name.to_string())
        });
        let watches = WatchHistory::stored(installed.iter()).for_rules(&rules, Timestamp::now());
        let (cluster, mapper, own_namespace) = (cluster.clone(), discovery.cached(), args.own.orderly_namespace);
        Ok(Self { cluster, discovery, mapper, halted: halted.collect(), rules, is_partial, watches, own_namespace })
    }

    /// Call it once something could be read, so that a caller with no rights gets one error and nothing else.
    pub fn warn_if_partial(&self) {
        if self.is_partial {
            eprintln!("warning: you may not list OwnershipRules, so installed rules are not taken into account");
        }
    }

    pub fn owners(&self) -> OwnerLookup {
        OwnerLookup::new(&self.cluster, &self.discovery, &self.own_namespace)
    }

    pub fn env<'a>(&'a self, namespace: Option<&'a Meta>) -> Environment<'a> {
        let env = Environment::new(&self.own_namespace, &self.rules, &self.mapper);
        Environment { namespace, watches: Some(&self.watches), ..env }
    }

    /// Empty if the caller may not read them.
    pub async fn namespaces(&self, only: Option<&str>) -> HashMap<String, Meta> {
        namespaces(&self.cluster, self.rules.rules(), only).await.unwrap_or_default()
    }
}

/// One Namespace or all of them, by name. They are read only if one of these rules has a selector for them.
pub async fn namespaces(
    cluster: &Cluster,
    mut rules: impl Iterator<Item = &Arc<Rule>>,
    only: Option<&str>,
) -> Result<HashMap<String, Meta>> {
    let is_needed = rules.any(|rule| !rule.matcher.namespace_selector.is_empty());
    let found = if is_needed { cluster.namespaces(only).await? } else { Vec::new() };
    Ok(found.into_iter().map(|meta| (meta.name.clone(), meta)).collect())
}
