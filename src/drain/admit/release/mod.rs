//! The DELETE of a Helm release's member: start the release's drain, or keep the client waiting while that runs.
//!
//! Helm sends all the DELETEs of one kind at once. They can fill the API server, so that no read of Orderly's would be
//! answered. So they share each read, none waits long for one, and during a drain they are answered from memory.

mod look;
mod outcome;
pub mod record;
pub mod registration;
mod start;

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use self::look::Look;
use self::outcome::{Deleted, Drain, Outcome};
use super::Context;
use super::looks::{AllLooks, Looks};
use crate::admission::{AdmissionResponse, Review};
use crate::api::builtin::view;
use crate::api::{Meta, Teardown};
use crate::drain::decide::uninstall::waiting::{self, Verdict};
use crate::drain::decide::waiting::{comes_back, is_control_plane};
use crate::drain::rehearsal::is_rehearsal;
use crate::k8s::Result;
use crate::k8s::kinds::{RELEASE_TEARDOWNS, ROLE_BINDINGS};
use crate::relations::helm::Release;
use crate::relations::rbac::Binding;
use crate::runtime::tasks;
use crate::util::duration;

const TIME_TO_ANSWER: Duration = Duration::from_secs(1);

/// Every review that waits holds a connection and a seat in the API server. So only a few wait for a slow look.
const SHORT_WAIT: Duration = Duration::from_secs(1);
const LONG_WAIT: Duration = Duration::from_secs(8);

/// A reconciler waits only for a drain that ends as soon as this, since it has few workers.
const SHORT_DRAIN: Duration = Duration::from_secs(3);

/// For how long a look speaks for a drain that has ended. Helm then sends all its remaining DELETEs at once.
const ENDED_LOOK_LASTS: Duration = Duration::from_secs(3);

/// What is read of the object.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Member {
    metadata: Meta,
    subjects: Value,
}

/// The looks at each release, for each user who deletes its objects.
pub(super) type Uninstalls = AllLooks<(Release, String), Look>;

pub async fn delete(context: Arc<Context>, review: Review<Member>) -> Result<AdmissionResponse> {
    let (deadline, request) = (review.lookup_deadline(TIME_TO_ANSWER), review.request);
    let user = &request.user_info;
    // Helm deletes by name, with no precondition on the version.
    let may_be_helm = !is_control_plane(user)
        && user.username != context.own_user
        && !is_rehearsal(user)
        && !request.has_version_precondition()
        && !request.is_of_collection();
    let (is_delete, propagation) = (request.deleted().is_some(), request.propagation());
    let Member { metadata, subjects } = request.old_object.unwrap_or_default();
    let is_revocation = request.kind.group == ROLE_BINDINGS.kind.group
        && view::<Binding>(&json!({"subjects": subjects})).binds_people();
    let member = Some(metadata).filter(|it| is_delete && may_be_helm && !it.is_deleting());
    let Some((release, member)) = member.and_then(|member| Some((Release::of(&member)?, member))) else {
        return Ok(AdmissionResponse::allow());
    };
    let looks = context.uninstalls_seen.at((release.clone(), request.user_info.username.clone()));
    let deleted = Arc::new(Deleted {
        release,
        kind: request.kind,
        member,
        is_revocation,
        user: request.user_info,
        propagation,
        at: review.arrived,
    });

    let look = match looks.last().filter(|look| is_still_true(&context, look, &deleted)) {
        None => fresh_look(&context, &looks, &deleted).await,
        remembered => remembered,
    };
    let Some(look) = look else {
        // Half the age so far, so that the client's ten retries outlast any look.
        let seconds = u32::try_from(looks.age().as_secs() / 2 + 1).unwrap_or(1);
        return Ok(AdmissionResponse::retry(seconds, "Orderly is still looking at the release. Try again"));
    };
    Ok(match &look.outcome {
        Outcome::Undrained(warning) => AdmissionResponse::allow().warning(look.once([warning.clone()])),
        Outcome::Refused { lines, is_told } if look.has(&deleted) => {
            // Helm tries again after a conflict, but not after this.
            AdmissionResponse::deny(403, lines.join(". ")).warning(look.once(lines.clone()).filter(|_| !is_told))
        }
        Outcome::Drain(drain) if look.has(&deleted) => wait(&context, &look, drain, &deleted, deadline).await,
        Outcome::Unknown => AdmissionResponse::retry(2, "the release is being drained"),
        _ => AdmissionResponse::allow(),
    })
}

/// A look that began after this call did. None if that takes too long.
async fn fresh_look(context: &Arc<Context>, looks: &Looks<Look>, deleted: &Arc<Deleted>) -> Option<Arc<Look>> {
    let asked = Instant::now();
    let is_usable = |look: &Look| look.began >= asked && look.speaks_for(deleted);
    let begin = || Some(look::at_release(context.clone(), deleted.clone(), looks.last(), Instant::now()));
    let mut fresh = std::pin::pin!(looks.usable(&context.background, is_usable, begin));
    if let Ok(look) = tokio::time::timeout(SHORT_WAIT, &mut fresh).await {
        return look;
    }
    let _seat = context.seat(&deleted.user)?;
    tokio::time::timeout(LONG_WAIT, fresh).await.ok()?
}

/// Whether the watch shows the drain that this look found still running, or just ended. Any other answer takes a read,
/// since the release may have been rolled back or installed again.
fn is_still_true(context: &Context, look: &Look, deleted: &Deleted) -> bool {
    let Outcome::Drain(drain) = &look.outcome else { return false };
    let is_running = |teardown: &Teardown| {
        drain.is_attended(teardown, deleted.at)
            && matches!(drain.verdict(teardown, deleted), Verdict::Wait | Verdict::Announced)
    };
    let has_just_ended = |teardown: &Teardown| {
        let existed = deleted.member.creation_timestamp < teardown.metadata.creation_timestamp.as_ref().map(|it| it.0);
        teardown.is_released() && !teardown.is_closed() && existed && look.began.elapsed() < ENDED_LOOK_LASTS
    };
    look.has(deleted) && watched(context, drain, |it| is_running(it) || has_just_ended(it)).unwrap_or(false)
}

fn watched<T>(context: &Context, drain: &Drain, read: impl FnOnce(&Teardown) -> T) -> Option<T> {
    let all = context.releases.borrow();
    let found = all.as_ref()?.get(drain.teardown.name())?.as_ref();
    found.filter(|teardown| teardown.metadata.uid == drain.teardown.metadata.uid).map(read)
}

async fn wait(
    context: &Context,
    look: &Look,
    drain: &Drain,
    deleted: &Deleted,
    deadline: Instant,
) -> AdmissionResponse {
    let (mut changes, mut was_watched, mut seat) = (context.releases.clone(), false, None);
    // Each new try of a reconciler's would run the hooks again.
    let comes_back = comes_back(&deleted.user, &deleted.member) && drain.manifest.pre_delete_hooks.is_empty();
    let short = duration::between(Timestamp::now(), duration::after(drain.teardown.spec.requested_at, SHORT_DRAIN));
    let deadline = if comes_back { deadline.min(Instant::now() + short) } else { deadline };
    loop {
        changes.mark_unchanged();
        let judge = |teardown: &Teardown| {
            let verdict = drain.verdict(teardown, deleted);
            let verdict = if drain.is_attended(teardown, deleted.at) { verdict } else { Verdict::Allow };
            if matches!(verdict, Verdict::Wait | Verdict::Refuse(_)) {
                attend(context, drain, teardown);
            }
            (verdict, waiting::waiting_message(teardown))
        };
        // The watch can be behind the look's own read, as when the record is new or has just been cancelled.
        let is_current = |teardown: &Teardown| teardown.metadata.generation >= drain.teardown.metadata.generation;
        let (verdict, message) = match watched(context, drain, |it| is_current(it).then(|| judge(it))).flatten() {
            Some(judged) => {
                was_watched = true;
                judged
            }
            // Its record was deleted.
            None if was_watched => return AdmissionResponse::allow(),
            None => judge(&drain.teardown),
        };
        match verdict {
            Verdict::Allow | Verdict::Announced => return AdmissionResponse::allow(),
            Verdict::Refuse(lines) => {
                return AdmissionResponse::deny(409, lines.join(". ")).warning(look.once(lines));
            }
            Verdict::Wait => seat = seat.or_else(|| context.seat(&deleted.user)),
        }
        if seat.is_none() || !matches!(context.wait_until(deadline, changes.changed()).await, Some(Ok(()))) {
            let seconds = waiting::retry_seconds(drain.run_began, seat.is_some(), Timestamp::now());
            return if comes_back {
                AdmissionResponse::deny(409, message)
            } else {
                AdmissionResponse::retry(seconds, message)
            };
        }
    }
}

/// Says on the record that Helm is asking, once for each version of it. After a conflict the watch brings the next.
fn attend(context: &Context, drain: &Drain, teardown: &Teardown) {
    let Some(annotations) = waiting::attendance(teardown, Timestamp::now()).filter(|_| !teardown.is_cancelled()) else {
        return;
    };
    let (cluster, name, version) = (context.cluster.clone(), teardown.name().to_owned(), teardown.version().to_owned());
    let attended = drain.attended.clone();
    if std::mem::replace(&mut *attended.lock(), version.clone()) != version {
        tasks::spawn_finite("attendance", async move {
            let patch = json!({"metadata": {"annotations": annotations}});
            let written = cluster.merge_metadata(RELEASE_TEARDOWNS.named(&name), &version, patch).await;
            if written.is_err_and(|error| !error.is_stale_write()) {
                attended.lock().clear();
            }
        });
    }
}
