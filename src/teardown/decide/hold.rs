//! What a client that deletes a draining namespace is told, and how long it is kept waiting.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::api::{Phase, Teardown, User, keys};
use crate::util::{duration, text};

// If the Namespace changes during a DELETE, the API server runs admission again within the same 34 s.
// So holds do not last a fixed time: they end on a grid that starts at the first request, with a gap
// after each end in which a second run is answered at once.
const HOLD: Duration = Duration::from_secs(24);
const PERIOD: Duration = Duration::from_secs(26);

/// A namespace takes at least 5 s to go once Terminating. A retry after that would end in "not found".
pub const UNHELD_RETRY_SECONDS: u32 = 4;
pub const HELD_RETRY_SECONDS: u32 = 2;

/// Creation times have whole seconds, so this covers at least a Teardown's first second.
const JUST_BEGUN: SignedDuration = SignedDuration::from_secs(2);

/// Setting the draining label makes the API server rerun admission for the first DELETE, which must not be held.
pub fn has_just_begun(teardown: &Teardown, now: Timestamp) -> bool {
    let created = teardown.metadata.creation_timestamp.as_ref();
    created.is_some_and(|created| now.duration_since(created.0).abs() < JUST_BEGUN)
}

pub fn hold_for(teardown: &Teardown, now: Timestamp) -> Duration {
    let into_period = duration::between(teardown.spec.requested_at, now).as_millis() % PERIOD.as_millis();
    HOLD.saturating_sub(Duration::from_millis(u64::try_from(into_period).unwrap_or_default()))
}

/// The garbage collector has few workers, and honours Retry-After. Holding its requests would stop all collection.
pub fn is_control_plane(user: &User) -> bool {
    user.username == "system:kube-controller-manager" || user.username.starts_with("system:serviceaccount:kube-system:")
}

/// With `detailed`, it names objects, so only a caller known to be the API server may see it.
pub fn waiting_message(teardown: &Teardown, detailed: bool) -> String {
    let name = &teardown.spec.namespace.name;
    let reported = teardown.status.as_ref().map(|status| status.message.clone()).filter(|message| !message.is_empty());
    // A busy leader may take a while to write the first status.
    let planned = || Some(format!("waiting for {}", teardown.metadata.annotations.as_ref()?.get(keys::FIRST_STAGE)?));
    let awaited = reported.or_else(planned).filter(|_| detailed);
    let awaited = awaited.as_deref().unwrap_or("waiting for objects with finalizers to be cleaned up");
    let outlook =
        if teardown.phase() == Phase::Blocked { "Once that is resolved, the deletion" } else { "The deletion" };
    format!(
        "namespace {name} is being drained: {} {outlook} will finish by itself; you need not repeat it. See more with: orderly status {name}",
        text::sentence(awaited)
    )
}

pub fn cancelled_message(teardown: &Teardown) -> String {
    let name = &teardown.spec.namespace.name;
    format!(
        "the deletion of namespace {name} was cancelled. To allow it again, remove the record: kubectl delete teardown {}",
        teardown.name()
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::at;
    use crate::api::meta::Meta;

    #[test]
    fn before_its_first_status_a_drain_names_its_first_stage_but_only_to_the_api_server() {
        let mut teardown = Teardown::of(&Meta::default(), None, at(0));
        teardown.metadata.annotations = Some([(keys::FIRST_STAGE.to_owned(), "Widget/a".to_owned())].into());
        assert!(waiting_message(&teardown, true).contains("waiting for Widget/a."));
        assert!(!waiting_message(&teardown, false).contains("Widget"));

        teardown.status.get_or_insert_default().message = "waiting for Gadget/b".to_owned();
        assert!(waiting_message(&teardown, true).contains("waiting for Gadget/b."));
    }

    #[test]
    fn a_second_run_of_admission_never_adds_to_a_hold() {
        let teardown = Teardown::of(&Meta::default(), None, at(0));
        for start in 0..100 {
            let first = hold_for(&teardown, at(start));
            assert!(first <= HOLD);
            let end = duration::after(at(start), first);
            let second = hold_for(&teardown, duration::after(end, Duration::from_millis(900)));
            assert_eq!(second, Duration::ZERO, "from {start}");
        }
    }
}
