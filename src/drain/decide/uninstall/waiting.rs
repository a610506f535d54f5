//! What the DELETE of a member is told while its release is drained.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{Meta, Phase, Teardown, keys};
use crate::drain::decide::waiting::{WAITED_RETRY_SECONDS, stored_client_deadline};
use crate::util::{duration, text};

/// The API server cuts a longer warning short once there are many.
const MAX_WARNING_BYTES: usize = 250;
const LONGEST_RETRY_SECONDS: u32 = 60;

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    /// The drain itself is deleting this member.
    Announced,
    Wait,
    /// Each line must go in a warning too, since Helm hides a refusal's message.
    Refuse(Vec<String>),
}

/// The leader deletes only while Helm still asks, which only the replica that keeps Helm's DELETE waiting knows.
/// So before each batch it asks in an annotation of the record, and that replica answers there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ClientCheck {
    Asked(Timestamp),
    Answered(Timestamp),
}

impl ClientCheck {
    pub fn of(teardown: &Teardown) -> Option<Self> {
        serde_json::from_str(teardown.annotation(keys::CLIENT_CHECK)?).ok()
    }
}

/// Until when a DELETE by whoever runs Helm is part of the same run, if one comes now.
pub fn client_deadline(now: Timestamp) -> Timestamp {
    duration::after(now, Duration::from_secs((LONGEST_RETRY_SECONDS + 20).into()))
}

/// The annotations with which a replica says that Helm is asking. None if the record says so already.
pub fn attendance(teardown: &Teardown, now: Timestamp) -> Option<Value> {
    let answer = match ClientCheck::of(teardown) {
        Some(ClientCheck::Asked(at)) => Some(ClientCheck::Answered(at)),
        _ => None,
    };
    let needed_until = duration::after(now, Duration::from_secs((LONGEST_RETRY_SECONDS + 5).into()));
    let is_due = answer.is_some() || stored_client_deadline(teardown) < Some(needed_until);
    let check = answer.or(ClientCheck::of(teardown)).map(|check| json!(check).to_string());
    is_due.then(|| json!({keys::CLIENT_EXPECTED: client_deadline(now), keys::CLIENT_CHECK: check}))
}

/// For a DELETE by whoever runs Helm. `ends_at` is checked here too, so that the wait ends even if no replica leads.
pub fn verdict(teardown: &Teardown, member: &Meta, ends_at: Timestamp, now: Timestamp) -> Verdict {
    let (spec, status) = (&teardown.spec, teardown.status.as_ref());
    let is_announced = status.is_some_and(|status| status.deleting.iter().any(|intent| intent.uid == member.uid));
    let (subject, argument) = (spec.subject(), spec.argument());
    if teardown.is_released() || teardown.is_closed() || now >= ends_at {
        Verdict::Allow
    } else if teardown.is_cancelled() {
        Verdict::Refuse(vec![
            format!(
                "Orderly: the uninstall of {subject} was cancelled. To restore what was deleted, use helm rollback"
            ),
            format!("To allow the uninstall again: kubectl delete releaseteardown {}", teardown.name()),
        ])
    } else if is_announced {
        Verdict::Announced
    } else if let Some(status) = status.filter(|status| status.phase == Phase::Blocked) {
        Verdict::Refuse(vec![
            text::excerpt(&format!("Orderly: {subject} is {}", status.message), MAX_WARNING_BYTES),
            format!("Next, run: orderly status {argument}"),
        ])
    } else {
        Verdict::Wait
    }
}

pub fn waiting_message(teardown: &Teardown) -> String {
    let awaited = teardown.status.as_ref().map_or("waiting for objects with finalizers", |status| &status.message);
    let (subject, argument) = (teardown.spec.subject(), teardown.spec.argument());
    format!("{subject} is being drained: {} See: orderly status {argument}", text::sentence(awaited))
}

/// client-go gives up after 11 tries, so the pauses grow until those last about six minutes.
pub fn retry_seconds(run_began: Timestamp, has_waited: bool, now: Timestamp) -> u32 {
    let age = u32::try_from(duration::between(run_began, now).as_secs()).unwrap_or(u32::MAX);
    let seconds = if has_waited { age.saturating_sub(45) / 2 } else { age / 2 + 3 };
    seconds.clamp(WAITED_RETRY_SECONDS, LONGEST_RETRY_SECONDS)
}
