//! Compiles the watched rules into a snapshot, on every replica.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::watch;

use crate::cluster::watch::Mirror;
use crate::decide::ownership::rulebook::{Compiled, Rulebook};

/// By UID and generation, so that a change of status compiles nothing.
type Cache = HashMap<(String, i64), (String, Compiled)>;

/// Returns once the rules have been listed.
pub async fn start(mut rules: Mirror) -> anyhow::Result<watch::Receiver<Arc<Rulebook>>> {
    let mut cache = Cache::new();
    let first = recompile(rules.wait_for(Option::is_some).await?.as_ref(), &mut cache);
    let (sender, rulebook) = watch::channel(first.unwrap_or_default());
    tokio::spawn(async move {
        while rules.changed().await.is_ok() {
            if let Some(changed) = recompile(rules.borrow_and_update().as_ref(), &mut cache) {
                sender.send_replace(changed);
            }
        }
    });
    Ok(rulebook)
}

/// None if no rule's spec has changed.
fn recompile(objects: Option<&BTreeMap<String, Value>>, cache: &mut Cache) -> Option<Arc<Rulebook>> {
    let (mut old, mut has_new) = (std::mem::take(cache), false);
    for object in objects?.values() {
        let metadata = &object["metadata"];
        let edition = (
            metadata["uid"].as_str().unwrap_or_default().to_owned(),
            metadata["generation"].as_i64().unwrap_or_default(),
        );
        let entry = old.remove(&edition).unwrap_or_else(|| {
            has_new = true;
            Rulebook::entry(object)
        });
        cache.insert(edition, entry);
    }
    (has_new || !old.is_empty()).then(|| Arc::new(Rulebook::new(cache.values().cloned().collect())))
}
