//! What the DELETE of a member is told while its release is drained.

use jiff::Timestamp;

use crate::api::{Meta, Phase, Teardown, User};
use crate::teardown::decide::hold::{HELD_RETRY_SECONDS, is_control_plane};
use crate::util::{duration, text};

/// The API server cuts a longer warning short once there are many.
const MAX_WARNING_BYTES: usize = 250;

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    Wait,
    /// Each line must go in a warning too, since Helm hides a refusal's message.
    Refuse(Vec<String>),
}

/// `ends_at` is checked here too, so that the hold ends even if no replica leads.
pub fn verdict(teardown: &Teardown, member: &Meta, user: &User, ends_at: Timestamp, now: Timestamp) -> Verdict {
    let (spec, status) = (&teardown.spec, teardown.status.as_ref());
    let is_requester = spec.requester.as_ref().is_some_and(|requester| requester.username == user.username);
    // That is an operator, which may be cleaning up. Another person may be running Helm again.
    let is_exempt = is_control_plane(user) || (!is_requester && user.username.starts_with("system:serviceaccount:"));
    let is_announced = status.is_some_and(|status| status.deleting.iter().any(|intent| intent.uid == member.uid));
    let (subject, argument) = (spec.subject(), spec.argument());
    if is_exempt || teardown.is_released() || teardown.is_closed() || now >= ends_at {
        Verdict::Allow
    } else if teardown.is_cancelled() {
        Verdict::Refuse(vec![
            format!(
                "Orderly: the uninstall of {subject} was cancelled. To restore what was deleted, use helm rollback"
            ),
            format!("To allow the uninstall again: kubectl delete releaseteardown {}", teardown.name()),
        ])
    } else if is_announced {
        Verdict::Allow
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
pub fn retry_seconds(teardown: &Teardown, was_held: bool, now: Timestamp) -> u32 {
    let age = u32::try_from(duration::between(teardown.spec.requested_at, now).as_secs()).unwrap_or(u32::MAX);
    let seconds = if was_held { age.saturating_sub(45) / 2 } else { age / 2 + 3 };
    seconds.clamp(HELD_RETRY_SECONDS, 60)
}
