//! Compiles the watched rules into a snapshot, on every replica.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::watch;

use crate::cluster::watch::Mirror;
use crate::decide::ownership::rulebook::{Compiled, Rulebook};

type Objects = BTreeMap<String, Value>;

/// By UID and generation, so that a change of status compiles nothing.
type Cache = HashMap<(String, i64), (String, Compiled)>;

/// Returns once the rules have been listed.
pub async fn start(mut rules: Mirror) -> anyhow::Result<watch::Receiver<Arc<Rulebook>>> {
    let mut cache = compile(rules.wait_for(Option::is_some).await?.as_ref(), Cache::new());
    let (sender, rulebook) = watch::channel(snapshot(&cache));
    tokio::spawn(async move {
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
            if let Ok(compiled) = &compiled {
                sender.send_replace(snapshot(compiled));
            }
            cache = compiled.unwrap_or_default();
        }
    });
    Ok(rulebook)
}

fn edition(object: &Value) -> (String, i64) {
    let metadata = &object["metadata"];
    (metadata["uid"].as_str().unwrap_or_default().to_owned(), metadata["generation"].as_i64().unwrap_or_default())
}

fn is_edited(objects: Option<&Objects>, cache: &Cache) -> bool {
    objects
        .is_some_and(|all| all.len() != cache.len() || all.values().any(|object| !cache.contains_key(&edition(object))))
}

fn compile(objects: Option<&Objects>, mut old: Cache) -> Cache {
    let entry = |object: &Value| {
        let edition = edition(object);
        let compiled = old.remove(&edition).unwrap_or_else(|| Rulebook::entry(object));
        (edition, compiled)
    };
    objects.into_iter().flat_map(Objects::values).map(entry).collect()
}

fn snapshot(cache: &Cache) -> Arc<Rulebook> {
    Arc::new(Rulebook::new(cache.values().cloned().collect()))
}
