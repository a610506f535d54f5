//! The rules that a preview goes by.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::ensure;
use jiff::Timestamp;

use crate::api::{Meta, RestMapper, RuleStatus, keys, status_of};
use crate::cmdutil::target;
use crate::inventory::Scope;
use crate::k8s::Cluster;
use crate::k8s::kinds::{NAMESPACES, RULES};
use crate::ownership::decide::budget::is_halted;
use crate::ownership::decide::{Environment, Rule, RuleSet, WatchHistory};

#[derive(clap::Args)]
pub struct OwnNamespace {
    /// Where Orderly runs: its objects are left alone, and saved copies and the tokens of external owners are there
    #[arg(long, value_name = "NS", default_value = keys::DEFAULT_NAMESPACE, value_parser = target::namespace_name)]
    pub orderly_namespace: String,
}

#[derive(clap::Args)]
pub struct RuleArgs {
    /// Also try the rules in this file or folder (- for standard input). They replace installed ones of the same name
    #[arg(long, value_name = "FILE")]
    pub rules: Vec<PathBuf>,
    #[command(flatten)]
    pub own: OwnNamespace,
    /// The rules in those files, by name. `cli` reads them, since a file may hold other features' kinds too.
    #[arg(skip)]
    pub given: BTreeMap<String, Arc<Rule>>,
}

pub struct Loaded {
    pub rule_set: RuleSet,
    /// The installed rules could not be read.
    pub is_partial: bool,
    /// By rule name, for those that have reached `maxPerHour`.
    pub halted: BTreeSet<String>,
    watches: WatchHistory,
    mapper: Arc<RestMapper>,
    pub own_namespace: String,
}

impl Loaded {
    /// Call it once something could be read, so that a caller with no rights gets one error and nothing else.
    pub fn warn_if_partial(&self) {
        if self.is_partial {
            eprintln!("warning: you may not list OwnershipRules, so installed rules are not taken into account");
        }
    }

    pub fn env<'a>(&'a self, namespace: Option<&'a Meta>) -> Environment<'a> {
        let env = Environment::new(&self.own_namespace, &self.rule_set, &self.mapper);
        Environment { namespace, watches: Some(&self.watches), ..env }
    }
}

impl RuleArgs {
    /// The installed rules, and the given ones in their place or beside them.
    pub async fn load(&self, cluster: &Cluster, mapper: Arc<RestMapper>) -> anyhow::Result<Loaded> {
        let given = self.given.clone();
        ensure!(self.rules.is_empty() || !given.is_empty(), "--rules holds no OwnershipRule");
        // A tenant may not read them, and on a cluster without Orderly no role covers them.
        let (installed, is_partial) = match cluster.all_of(&RULES).await {
            Err(error) if error.is_forbidden() => (Vec::new(), true),
            installed => (installed?, false),
        };
        let given = given.into_iter().map(|(name, rule)| (name, Ok(rule)));
        let rule_set = RuleSet::new(installed.iter().map(RuleSet::entry).chain(given).collect());
        let halted = installed.iter().filter_map(|object| {
            let rule = rule_set.entries().get(Meta::name_of(object))?.as_ref().ok()?;
            is_halted(status_of::<RuleStatus>(object).budget.as_ref(), rule).then(|| rule.name.to_string())
        });
        let watches = WatchHistory::stored(installed.iter()).for_rules(&rule_set, Timestamp::now());
        let own_namespace = self.own.orderly_namespace.clone();
        Ok(Loaded { halted: halted.collect(), rule_set, is_partial, watches, mapper, own_namespace })
    }
}

/// By name. Empty if no rule needs them, or the caller may not read them.
pub async fn namespaces(cluster: &Cluster, rules: &Loaded, namespace: Option<&str>) -> HashMap<String, Meta> {
    let found = match namespace {
        _ if rules.rule_set.entries().is_empty() => Ok(Vec::new()),
        Some(name) => cluster.meta(NAMESPACES.named(name)).await.map(Vec::from_iter),
        None => cluster.metas(&NAMESPACES, &Scope::all()).await,
    };
    found.into_iter().flatten().map(|meta| (meta.name.clone(), meta)).collect()
}
