//! Compiles the watched rules into a snapshot, on every replica.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::watch;

use super::decide::{Compiled, Rule, RuleSet};
use crate::api::{Meta, Mode};
use crate::inventory::Store;
use crate::runtime::tasks;

type Objects = BTreeMap<String, Value>;

/// By UID and generation, so that a change of status compiles nothing.
type Cache = HashMap<(String, i64), (String, Compiled)>;

/// Returns once the rules have been listed. With `only_report`, each is taken to be in `Report`.
pub async fn start(mut rules: Store, only_report: bool) -> anyhow::Result<watch::Receiver<Arc<RuleSet>>> {
    let mut cache = compile(rules.wait_for(Option::is_some).await?.as_ref(), Cache::new());
    let (sender, rule_set) = watch::channel(snapshot(&cache, only_report));
    tasks::spawn("rule compiler", async move {
        while rules.changed().await.is_ok() {
            let objects = {
                let objects = rules.borrow_and_update();
                if !is_edited(objects.as_ref(), &cache) {
                    continue;
                }
                objects.clone()
            };
            // Patterns can take seconds to compile, and this thread renews the Lease.
            let compiled = tokio::task::spawn_blocking(move || compile(objects.as_ref(), cache)).await;
            let Ok(compiled) = compiled else { return };
            sender.send_replace(snapshot(&compiled, only_report));
            cache = compiled;
        }
    });
    Ok(rule_set)
}

fn version(object: &Value) -> (String, i64) {
    Meta::of(object).map(|meta| (meta.uid, meta.generation)).unwrap_or_default()
}

fn is_edited(objects: Option<&Objects>, cache: &Cache) -> bool {
    objects
        .is_some_and(|all| all.len() != cache.len() || all.values().any(|object| !cache.contains_key(&version(object))))
}

fn compile(objects: Option<&Objects>, mut old: Cache) -> Cache {
    let entry = |object: &Value| {
        let version = version(object);
        let compiled = old.remove(&version).unwrap_or_else(|| RuleSet::entry(object));
        (version, compiled)
    };
    objects.into_iter().flat_map(Objects::values).map(entry).collect()
}

fn snapshot(cache: &Cache, only_report: bool) -> Arc<RuleSet> {
    let reporting = |rule: Arc<Rule>| Arc::new(Rule { mode: Mode::Report, save_for: None, ..Rule::clone(&rule) });
    let entry = |(name, rule): (String, Compiled)| (name, if only_report { rule.map(reporting) } else { rule });
    Arc::new(RuleSet::new(cache.values().cloned().map(entry).collect()))
}
