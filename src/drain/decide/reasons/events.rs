//! The last Event about each awaited object.

use std::collections::HashMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;

use super::excerpt;

#[derive(Debug)]
pub struct Warning {
    pub message: String,
    pub time: Option<Timestamp>,
}

/// Keeps the Event, if it is the latest so far about its object.
pub fn keep_latest(latest: &mut HashMap<String, Warning>, event: Event) {
    let time = last_seen(&event);
    let (Some(uid), Some(message)) = (event.involved_object.uid, event.message) else { return };
    if latest.get(&uid).is_none_or(|kept| kept.time <= time) {
        latest.insert(uid, Warning { message: excerpt(&message), time });
    }
}

fn last_seen(event: &Event) -> Option<Timestamp> {
    let in_series = event.series.as_ref().and_then(|series| Some(series.last_observed_time.as_ref()?.0));
    let time = in_series.or(event.last_timestamp.as_ref().map(|time| time.0));
    let time = time.or(event.event_time.as_ref().map(|time| time.0));
    time.or(event.metadata.creation_timestamp.as_ref().map(|time| time.0))
}
