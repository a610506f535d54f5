//! The rules that a preview goes by.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::ensure;
use jiff::Timestamp;
use serde::Deserialize;

use crate::api::keys;
use crate::api::meta::Meta;
use crate::api::rule::RuleStatus;
use crate::cli::{check, target};
use crate::cluster::Cluster;
use crate::decide::catalog::Catalog;
use crate::decide::ownership::budget::is_halted;
use crate::decide::ownership::case::Setting;
use crate::decide::ownership::rulebook::Rulebook;
use crate::decide::ownership::watch::Watches;

#[derive(clap::Args)]
pub struct Rules {
    /// Also try the rules in this file or folder (- for standard input). They replace installed ones of the same name
    #[arg(long, value_name = "FILE")]
    rules: Vec<PathBuf>,
    /// Where Orderly runs: its objects are left alone, and the tokens of external owners are there
    #[arg(long, value_name = "NS", default_value = keys::DEFAULT_NAMESPACE, value_parser = target::namespace_name)]
    pub orderly_namespace: String,
}

pub struct Loaded {
    pub rulebook: Rulebook,
    /// By rule name, for those that have reached `maxPerHour`.
    pub halted: BTreeSet<String>,
    watches: Watches,
    catalog: Arc<Catalog>,
    own_namespace: String,
}

impl Loaded {
    pub fn setting<'a>(&'a self, namespace: Option<&'a Meta>) -> Setting<'a> {
        Setting {
            namespace,
            watches: Some(&self.watches),
            ..Setting::new(&self.own_namespace, &self.rulebook, &self.catalog)
        }
    }
}

impl Rules {
    /// The installed rules, and the given ones in their place or beside them.
    pub async fn load(&self, cluster: &Cluster, catalog: Arc<Catalog>) -> anyhow::Result<Loaded> {
        let given = check::rules(&self.rules)?;
        ensure!(self.rules.is_empty() || !given.is_empty(), "--rules holds no OwnershipRule");
        let installed = match cluster.rules().await {
            // The standard `view` role does not cover Orderly's kinds, and a trial of given rules needs none of them.
            Err(error) if error.code() == Some(403) && !given.is_empty() => {
                eprintln!("warning: installed rules cannot be read, so only the given ones are tried");
                Vec::new()
            }
            installed => installed?,
        };
        let given = given.into_iter().map(|(name, rule)| (name, Ok(rule)));
        let rulebook = Rulebook::new(installed.iter().map(Rulebook::entry).chain(given).collect());
        let halted = installed.iter().filter_map(|object| {
            let rule = rulebook.entries().get(object["metadata"]["name"].as_str()?)?.as_ref().ok()?;
            is_halted(RuleStatus::deserialize(&object["status"]).ok()?.budget.as_ref(), rule)
                .then(|| rule.name.to_string())
        });
        let watches = Watches::stored(installed.iter()).for_rules(&rulebook, Timestamp::now());
        Ok(Loaded {
            halted: halted.collect(),
            rulebook,
            watches,
            catalog,
            own_namespace: self.orderly_namespace.clone(),
        })
    }
}
