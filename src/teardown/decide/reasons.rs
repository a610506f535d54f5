//! The best reason to be found for why an awaited object has not gone.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::{Event, NamespaceSpec};
use serde_json::Value;

use super::finalizers::{self, has_third_party};
use crate::api::Item;
use crate::api::builtin::{CommonCondition, CommonStatus, spec_of, status_of, view};
use crate::util::text;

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

/// Prefers a rejected write, which is the cause itself. Otherwise reports the operator's conditions and Events.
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
            let terminating = namespace.filter(|namespace| namespace.meta.is_deleting());
            let failure = terminating.and_then(|namespace| troubled_condition(&namespace.body));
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

pub(super) fn foreign_spec_finalizers(item: &Item) -> impl Iterator<Item = String> {
    let spec: Option<NamespaceSpec> = item.kind().is("", "Namespace").then(|| view(spec_of(&item.body)));
    spec.and_then(|spec| spec.finalizers).into_iter().flatten().filter(|name| name != finalizers::NAMESPACE_CONTENT)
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
    let severity = |condition: &CommonCondition| {
        let words = ["Fail", "Error", "Stalled", "Degraded", "Blocked", "Unreachable"];
        let names_trouble = words.iter().any(|bad| condition.r#type.contains(bad));
        match (names_trouble, condition.status.as_str()) {
            (true, "True") => Some(2),
            (false, "False") if !condition.r#type.starts_with("Namespace") => Some(1),
            _ => None,
        }
    };
    let has_text = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.is_empty());
    let status: CommonStatus = status_of(object);
    let troubled = status.conditions().filter(|condition| severity(condition).is_some());
    let worst =
        troubled.max_by_key(|found| (severity(found), has_text(&found.message), found.last_transition_time.clone()))?;
    let detail = [worst.message, worst.reason].into_iter().find(has_text).flatten().map(|detail| format!(": {detail}"));
    Some(format!("{}={}{}", worst.r#type, worst.status, detail.unwrap_or_default()))
}

/// The message of the latest of these Events, by the UID of its object.
pub fn last_warnings(mut warnings: Vec<Event>) -> HashMap<String, String> {
    warnings.sort_by_key(|event| {
        let in_series = event.series.as_ref().and_then(|series| Some(series.last_observed_time.as_ref()?.0));
        let time = in_series.or(event.last_timestamp.as_ref().map(|time| time.0));
        let time = time.or(event.event_time.as_ref().map(|time| time.0));
        time.or(event.metadata.creation_timestamp.as_ref().map(|time| time.0))
    });
    let said = |event: Event| Some((event.involved_object.uid?, text::excerpt(&event.message?, 400)));
    warnings.into_iter().filter_map(said).collect()
}
