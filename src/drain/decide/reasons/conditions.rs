//! The condition that best explains why a deletion has not ended.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::excerpt;
use crate::api::builtin::{CommonCondition, view};

/// Not every operator names its times alike.
const TIMES: [&str; 5] =
    ["lastTransitionTime", "lastUpdateTime", "lastUpdatedTime", "lastProbeTime", "lastHeartbeatTime"];

#[derive(Debug)]
pub struct Trouble {
    pub words: String,
    /// It is known to have been written since the deletion. Otherwise its age is unknown.
    pub is_current: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Age {
    BeforeDeletion,
    Unknown,
    SinceDeletion,
}

/// Leaves out the conditions from before the deletion.
pub fn worst(object: &Value, generation: i64, deleted_at: Option<Timestamp>) -> Option<Trouble> {
    let has_text = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.is_empty());
    let status = object.get("status")?;
    let ranked = status.get("conditions")?.as_array()?.iter().filter_map(|fields| {
        let condition: CommonCondition = view(fields);
        let age = age(fields, status, generation, deleted_at);
        let rank = (age, severity(&condition)?, has_text(&condition.message), written_at(fields));
        (age != Age::BeforeDeletion).then_some((rank, condition))
    });
    let ((age, ..), worst) = ranked.max_by_key(|(rank, _)| *rank)?;
    let detail = [worst.message, worst.reason].into_iter().find(has_text).flatten().map(|detail| format!(": {detail}"));
    let words = excerpt(&format!("{}={}{}", worst.r#type, worst.status, detail.unwrap_or_default()));
    Some(Trouble { words, is_current: age == Age::SinceDeletion })
}

/// Conditions come in both polarities: `Ready=False` and `DeprovisionFailed=True` both mean trouble.
fn severity(condition: &CommonCondition) -> Option<u8> {
    let words = ["Fail", "Error", "Stalled", "Degraded", "Blocked", "Unreachable"];
    let names_trouble = words.iter().any(|bad| condition.r#type.contains(bad));
    match (names_trouble, condition.status.as_str()) {
        (true, "True") => Some(2),
        (false, "False") if !condition.r#type.starts_with("Namespace") => Some(1),
        _ => None,
    }
}

/// `lastTransitionTime` stays when only the message changes. But a deletion raises the object's generation.
fn age(condition: &Value, status: &Value, generation: i64, deleted_at: Option<Timestamp>) -> Age {
    let is_up_to_date = |fields: &Value| {
        let observed = fields.get("observedGeneration")?.as_i64().filter(|observed| *observed > 0 && generation > 0)?;
        Some(observed >= generation)
    };
    match (written_at(condition).map(|time| Some(time) >= deleted_at), is_up_to_date(condition)) {
        (Some(true), _) | (_, Some(true)) => Age::SinceDeletion,
        // The status has been written since, but this condition may just have been left in it.
        (Some(false), None) if is_up_to_date(status) == Some(true) => Age::Unknown,
        (Some(false), _) | (_, Some(false)) => Age::BeforeDeletion,
        (None, None) => Age::Unknown,
    }
}

fn written_at(condition: &Value) -> Option<Timestamp> {
    TIMES.iter().filter_map(|field| Timestamp::deserialize(condition.get(field)?).ok()).max()
}
