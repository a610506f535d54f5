//! The best reason to be found for why an awaited object has not gone.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::Value;

use super::finalizers::{self, has_third_party};
use super::inventory::Item;
use crate::decide::field_path::items;
use crate::decide::text;

/// What further reads have shown about awaited objects, by UID.
#[derive(Debug, Default)]
pub struct Evidence {
    /// The last Warning event.
    pub warnings: HashMap<String, String>,
    /// The Events could not be listed.
    pub lacks_events: bool,
    /// How a dry run of the write that would free the object failed.
    pub probes: HashMap<String, String>,
}

/// A refusal is the cause itself. Conditions and events are the operator's word, and both may help.
pub fn reason(item: &Item, refusal: Option<&str>, evidence: &Evidence, namespace: Option<&Item>) -> String {
    if let Some(refusal) = refusal.or(evidence.probes.get(&item.meta.uid).map(String::as_str)) {
        return refusal.to_owned();
    }
    if item.kind().is("", "Namespace") {
        return namespace_reason(item);
    }
    let warning = evidence.warnings.get(&item.meta.uid).map(|warning| format!("last warning: {warning}"));
    let said: Vec<String> =
        troubled_condition(&item.body).into_iter().chain(warning).map(|words| text::excerpt(&words, 330)).collect();
    let held_by = item.meta.finalizers.first();
    match held_by {
        _ if !item.meta.is_deleting() => {
            let failure = namespace
                .filter(|namespace| namespace.meta.is_deleting())
                .and_then(|namespace| troubled_condition(&namespace.body));
            failure.unwrap_or_else(|| "its deletion has not begun".to_owned())
        }
        _ if !said.is_empty() => said.join("; "),
        Some(_) if has_third_party(&item.meta) && evidence.lacks_events => {
            "its controller has not removed the finalizer; Events might say why, but could not be read".to_owned()
        }
        Some(_) if has_third_party(&item.meta) => {
            "its controller has not removed the finalizer, and reports no error; is it running?".to_owned()
        }
        Some(finalizer) => format!(
            "Kubernetes has not removed its own finalizer {finalizer}; something may still use or depend on the object"
        ),
        None => "its deletion was accepted but has not ended; for a Pod, its node must confirm it".to_owned(),
    }
}

pub(super) fn foreign_spec_finalizers(item: &Item) -> impl Iterator<Item = &str> {
    let listed = if item.kind().is("", "Namespace") { items(&item.body["spec"]["finalizers"]) } else { &[] };
    listed.iter().filter_map(Value::as_str).filter(|name| *name != finalizers::NAMESPACE_CONTENT)
}

fn namespace_reason(namespace: &Item) -> String {
    if !namespace.meta.finalizers.is_empty() {
        "the Namespace has finalizers of its own, which their controller has not removed".to_owned()
    } else if foreign_spec_finalizers(namespace).next().is_some() {
        "the Namespace has spec.finalizers, which only their controller may remove".to_owned()
    } else {
        troubled_condition(&namespace.body)
            .unwrap_or_else(|| "nothing is left in it; is kube-controller-manager running?".to_owned())
    }
}

/// Conditions come in both polarities: `Ready=False` and `DeprovisionFailed=True` both mean trouble.
fn troubled_condition(object: &Value) -> Option<String> {
    let word = |condition: &'_ Value, field: &str| condition[field].as_str().unwrap_or_default().to_owned();
    let severity = |condition: &Value| {
        let names_trouble = ["Fail", "Error", "Stalled", "Degraded", "Blocked", "Unreachable"]
            .iter()
            .any(|bad| word(condition, "type").contains(bad));
        match (names_trouble, word(condition, "status").as_str()) {
            (true, "True") => Some(2),
            (false, "False") if !word(condition, "type").starts_with("Namespace") => Some(1),
            _ => None,
        }
    };
    let troubled =
        items(&object["status"]["conditions"]).iter().filter_map(|condition| Some((severity(condition)?, condition)));
    let (_, worst) = troubled.max_by_key(|(severity, condition)| {
        (*severity, !word(condition, "message").is_empty(), word(condition, "lastTransitionTime"))
    })?;
    let detail = [word(worst, "message"), word(worst, "reason")].into_iter().find(|detail| !detail.is_empty());
    Some(format!(
        "{}={}{}",
        word(worst, "type"),
        word(worst, "status"),
        detail.map_or_else(String::new, |detail| format!(": {detail}"))
    ))
}

/// The latest Warning among a namespace's events, for each object.
pub fn last_warnings(events: &[Value]) -> HashMap<String, String> {
    let time = |event: &Value| {
        let times = [
            &event["series"]["lastObservedTime"],
            &event["lastTimestamp"],
            &event["eventTime"],
            &event["metadata"]["creationTimestamp"],
        ];
        times.into_iter().find_map(|time| time.as_str()?.parse::<Timestamp>().ok())
    };
    let mut warnings: Vec<&Value> = events.iter().filter(|event| event["type"] == "Warning").collect();
    warnings.sort_by_key(|event| time(event));
    let said = |event: &Value| {
        Some((event["involvedObject"]["uid"].as_str()?.to_owned(), text::excerpt(event["message"].as_str()?, 400)))
    };
    warnings.into_iter().filter_map(said).collect()
}
