//! Operators built on kopf set no conditions. They keep each handler's progress in an annotation, or in the status.

use std::fmt;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde::Deserialize;
use serde_json::Value;

use super::excerpt;
use crate::api::Meta;
use crate::api::builtin::view;
use crate::util::text;

/// Its annotation repeats the object, and so can hold a Secret's data.
const LAST_HANDLED: &str = "last-handled-configuration";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Progress {
    purpose: Option<String>,
    /// In UTC. Older versions give no offset.
    started: Option<String>,
    retries: Option<u32>,
    success: Option<bool>,
    message: Option<String>,
}

#[derive(Debug)]
pub struct Failure {
    handler: String,
    tries: u32,
    message: String,
}

impl Failure {
    pub fn is_told_in(&self, event: &str) -> bool {
        event.contains(&format!("Handler '{}' failed", self.handler))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "kopf handler {} has failed {}: {}", self.handler, text::counted(self.tries, "time"), self.message)
    }
}

/// The deletion handler that has failed most often.
pub fn failure(meta: &Meta, body: &Value, deleted_at: Option<Timestamp>) -> Option<Failure> {
    let is_of_deletion = |progress: &Progress| {
        if let Some(purpose) = &progress.purpose {
            return purpose == "delete";
        }
        let started = progress.started.as_ref().and_then(|time| time.parse::<DateTime>().ok());
        started.and_then(|time| Offset::UTC.to_timestamp(time).ok()).is_some_and(|time| Some(time) >= deleted_at)
    };
    let failures = in_annotations(meta).chain(in_status(body)).filter_map(|(handler, progress)| {
        let has_failed = is_of_deletion(&progress) && progress.success != Some(true);
        let message = progress.message.filter(|message| has_failed && !message.is_empty())?;
        let tries = progress.retries.unwrap_or(0).max(1);
        Some(Failure { handler: text::excerpt(handler, 80), tries, message: excerpt(&message) })
    });
    failures.max_by_key(|failure| failure.tries)
}

/// The prefix is `kopf.zalando.org`, or one of the operator's own, which kopf then marks.
fn in_annotations(meta: &Meta) -> impl Iterator<Item = (&str, Progress)> {
    meta.annotations.iter().filter_map(|(key, value)| {
        let (prefix, handler) = key.split_once('/').filter(|(_, name)| !name.starts_with(LAST_HANDLED))?;
        let is_kopfs = prefix.starts_with("kopf.") || meta.annotation(&format!("{prefix}/kopf-managed")).is_some();
        Some((handler, is_kopfs.then(|| serde_json::from_str(value).ok())??))
    })
}

fn in_status(body: &Value) -> impl Iterator<Item = (&str, Progress)> {
    let handlers = body.pointer("/status/kopf/progress").and_then(Value::as_object);
    handlers.into_iter().flatten().map(|(handler, progress)| (handler.as_str(), view(progress)))
}
