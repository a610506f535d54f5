//! What a client that deletes a draining namespace is told, and how long it is kept waiting.

use std::time::Duration;

use jiff::Timestamp;

use crate::api::{Meta, Phase, Teardown, User, keys};
use crate::relations::installers::is_reconciler;
use crate::util::{duration, text};

// If the Namespace changes during a DELETE, the API server runs admission again within the same 34 s.
// So waits do not last a fixed time: they end on a grid that starts at the first request, with a gap
// after each end in which a second run is answered at once.
const WAIT: Duration = Duration::from_secs(24);
const PERIOD: Duration = Duration::from_secs(26);

/// A namespace takes at least 5 s to go once Terminating, so a client that is back within this time still finds it.
pub const SHORT_RETRY_SECONDS: u32 = 4;
pub const WAITED_RETRY_SECONDS: u32 = 2;
const LONGEST_RETRY_SECONDS: u32 = 120;

/// How late a client may be, before Orderly sends its DELETE itself.
pub const LATENESS: Duration = Duration::from_secs(3);

/// client-go gives up after 11 tries, so the pauses grow until those last ten minutes.
pub fn retry_seconds(teardown: &Teardown, has_waited: bool, now: Timestamp) -> u32 {
    let age = u32::try_from(duration::between(teardown.spec.requested_at, now).as_secs()).unwrap_or(u32::MAX);
    let skipped_waits = match age {
        // No client that began with the drain is left. Later ones would only delay the final DELETE.
        620.. => return if has_waited { WAITED_RETRY_SECONDS } else { SHORT_RETRY_SECONDS },
        _ if !has_waited => return age.clamp(SHORT_RETRY_SECONDS, LONGEST_RETRY_SECONDS),
        ..60 => 0,
        60..150 => 1,
        150..350 => 2,
        350..620 => 3,
    };
    WAITED_RETRY_SECONDS + skipped_waits * u32::try_from(PERIOD.as_secs()).unwrap_or_default()
}

/// Until when the final DELETE is left to a client that was told to pause this long. None if it need not be.
pub fn client_deadline(retry_seconds: u32, now: Timestamp) -> Option<Timestamp> {
    let pause = Duration::from_secs(retry_seconds.into());
    (retry_seconds > SHORT_RETRY_SECONDS).then(|| duration::after(now, pause + LATENESS))
}

pub fn stored_client_deadline(teardown: &Teardown) -> Option<Timestamp> {
    teardown.annotation(keys::CLIENT_EXPECTED)?.parse().ok()
}

/// Whether a client is expected back, to send the final DELETE and see it succeed. Anyone who may edit
/// the record can edit the annotation, so a time further off than any pause does not count.
pub fn awaits_client(teardown: &Teardown, now: Timestamp) -> bool {
    let deadline = stored_client_deadline(teardown);
    teardown.spec.action.is_none() && deadline > Some(now) && deadline <= client_deadline(LONGEST_RETRY_SECONDS, now)
}

/// When a reconciler last sent the DELETE. An installer that deletes its own namespace does so last.
pub fn reconciler_asked_at(teardown: &Teardown) -> Option<Timestamp> {
    teardown.annotation(keys::RECONCILER_ASKED)?.parse().ok()
}

/// Only once after each progress, since every write to the record makes the drain start its step anew.
pub fn is_worth_noting(teardown: &Teardown) -> bool {
    teardown.status.as_ref().is_some_and(|status| reconciler_asked_at(teardown) < status.last_progress_at)
}

pub fn wait_for(teardown: &Teardown, now: Timestamp) -> Duration {
    let into_period = duration::between(teardown.spec.requested_at, now).as_millis() % PERIOD.as_millis();
    WAIT.saturating_sub(Duration::from_millis(u64::try_from(into_period).unwrap_or_default()))
}

pub const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";
pub const NAMESPACE_CONTROLLER: &str = "system:serviceaccount:kube-system:namespace-controller";

/// The garbage collector has few workers, and honours Retry-After. Keeping its requests waiting would stop all collection.
pub fn is_control_plane(user: &User) -> bool {
    // Other accounts in kube-system, such as argocd-manager, are clients.
    const ACCOUNTS: [&str; 4] =
        ["generic-garbage-collector", "namespace-controller", "token-cleaner", "legacy-service-account-token-cleaner"];
    let account = user.username.strip_prefix("system:serviceaccount:kube-system:");
    user.username == CONTROLLER_MANAGER || account.is_some_and(|name| ACCOUNTS.contains(&name))
}

/// Whether the client has few workers, and comes back by itself. One that waited for a deletion would deploy nothing else.
pub fn comes_back(user: &User, object: &Meta) -> bool {
    is_control_plane(user) || is_reconciler(user, object)
}

/// With `detailed`, it names objects, so only a caller known to be the API server may see it.
pub fn waiting_message(teardown: &Teardown, detailed: bool) -> String {
    let name = &teardown.spec.namespace.name;
    let reported = teardown.status.as_ref().map(|status| status.message.clone()).filter(|message| !message.is_empty());
    // A busy leader may take a while to write the first status.
    let planned =
        || Some(format!("waiting for {}", teardown.annotation(keys::FIRST_STAGE).filter(|stage| !stage.is_empty())?));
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
    fn the_tries_of_client_go_last_ten_minutes_whether_or_not_they_wait() {
        let teardown = Teardown::of(&Meta::default(), None, at(0));
        for has_waited in [true, false] {
            let (mut now, mut answered) = (at(0), at(0));
            for _ in 0..11 {
                answered = if has_waited { duration::after(now, wait_for(&teardown, now)) } else { now };
                now = duration::after(
                    answered,
                    Duration::from_secs(retry_seconds(&teardown, has_waited, answered).into()),
                );
            }
            assert!(answered >= at(600), "waited: {has_waited}, last answer at {answered}");
        }
    }

    #[test]
    fn the_final_delete_waits_for_a_client_only_as_long_as_any_pause_can_be() {
        for (deadline, awaits) in [(99, false), (100, false), (101, true), (223, true), (224, false)] {
            let mut teardown = Teardown::of(&Meta::default(), None, at(0));
            teardown.metadata.annotations = Some([(keys::CLIENT_EXPECTED.to_owned(), at(deadline).to_string())].into());
            assert_eq!(awaits_client(&teardown, at(100)), awaits, "{deadline}");
        }
        assert_eq!(client_deadline(SHORT_RETRY_SECONDS, at(0)), None);
    }

    #[test]
    fn reconcilers_come_back_and_a_pipeline_that_deletes_their_objects_does_not() {
        let applied =
            Meta { labels: [(keys::FLUX_KUSTOMIZATION.to_owned(), "apps".to_owned())].into(), ..Meta::default() };
        for (username, uid, object, expected) in [
            ("system:serviceaccount:flux-system:kustomize-controller", "1", &Meta::default(), true),
            ("system:serviceaccount:cd:prod-argocd-application-controller", "1", &Meta::default(), true),
            ("system:serviceaccount:kube-system:argocd-manager", "1", &Meta::default(), true),
            ("system:serviceaccount:team:tenant", "", &applied, true),
            ("system:serviceaccount:team:tenant", "", &Meta::default(), false),
            ("system:serviceaccount:ci:runner", "1", &applied, false),
            ("system:serviceaccount:flux-system:helm-controller", "1", &applied, true),
            ("kustomize-controller", "", &applied, false),
        ] {
            let user = User { username: username.to_owned(), uid: uid.to_owned(), ..User::default() };
            assert_eq!(comes_back(&user, object), expected, "{username}");
        }
    }

    #[test]
    fn not_every_account_in_kube_system_is_the_control_plane() {
        for (account, expected) in [("generic-garbage-collector", true), ("argocd-manager", false), ("default", false)]
        {
            let user = User { username: format!("system:serviceaccount:kube-system:{account}"), ..User::default() };
            assert_eq!(is_control_plane(&user), expected, "{account}");
        }
    }

    #[test]
    fn a_second_run_of_admission_never_adds_to_a_wait() {
        let teardown = Teardown::of(&Meta::default(), None, at(0));
        for start in 0..100 {
            let first = wait_for(&teardown, at(start));
            assert!(first <= WAIT);
            let end = duration::after(at(start), first);
            let second = wait_for(&teardown, duration::after(end, Duration::from_millis(900)));
            assert_eq!(second, Duration::ZERO, "from {start}");
        }
    }
}
