//! The DELETE of a Helm release's member: start the release's drain, or hold the client while that runs.

mod start;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;

use super::Context;
use crate::admission::AdmissionPhase::Validating;
use crate::admission::{AdmissionResponse, Review, Route, Webhook, WebhookConfig};
use crate::api::{Item, Meta, keys};
use crate::k8s::Result;
use crate::k8s::kinds::NAMESPACES;
use crate::teardown::decide::hold::{HELD_RETRY_SECONDS, is_control_plane};
use crate::teardown::decide::uninstall::helm::{Release, is_uninstalling};
use crate::teardown::decide::uninstall::hold::{self, Verdict};
use crate::teardown::decide::{TeardownMode, Treatment, uninstall};
use crate::teardown::inventory::policies_for;
use crate::teardown::uninstall::helm::newest_record;
use crate::util::duration::backoff;

const FIRST_POLL: Duration = Duration::from_millis(25);
const SLOWEST_POLL: Duration = Duration::from_millis(500);
const TIME_TO_ANSWER: Duration = Duration::from_secs(1);

/// Long enough for one run of Helm to reuse what its first DELETE found.
const REUSED_FOR: Duration = Duration::from_secs(5);

/// Longer than a drain can start after Helm's write.
const LEFT_FOR: Duration = Duration::from_mins(2);

#[derive(Default)]
pub struct Cache {
    /// By release and username. Helm deletes the objects of one kind at once, and only one of those reviews should look.
    slots: parking_lot::Mutex<HashMap<(Release, String), Slot>>,
    /// The uninstalls that were left to Helm with a warning. Their operators may be gone, so no later DELETE starts a drain.
    left: parking_lot::Mutex<Vec<Look>>,
}

type Slot = Arc<tokio::sync::Mutex<Option<Look>>>;

/// What the first DELETE of an uninstall found.
#[derive(Clone)]
struct Look {
    at: Instant,
    /// The UID and the resource version of Helm's record.
    record: (String, String),
    /// By UID.
    members: Arc<HashSet<String>>,
    /// Whether Helm is left to go on, with any warning.
    is_undrained: bool,
    warning: Option<String>,
}

impl Cache {
    fn slot(&self, release: &Release, username: &str) -> Slot {
        let mut slots = self.slots.lock();
        let is_recent = |slot: &Slot| slot.try_lock().is_ok_and(|look| look.as_ref().is_some_and(Look::is_recent));
        slots.retain(|_, slot| Arc::strong_count(slot) > 1 || is_recent(slot));
        slots.entry((release.clone(), username.to_owned())).or_default().clone()
    }

    fn has_left(&self, record: &Meta) -> bool {
        let mut left = self.left.lock();
        left.retain(|look| look.at.elapsed() < LEFT_FOR);
        left.iter().any(|look| look.is_of(record))
    }
}

impl Look {
    fn is_recent(&self) -> bool {
        self.at.elapsed() < REUSED_FOR
    }

    fn is_of(&self, record: &Meta) -> bool {
        (&self.record.0, &self.record.1) == (&record.uid, &record.resource_version)
    }
}

pub fn webhook(context: &Arc<Context>) -> Webhook {
    let route = Route { is_secret: true, timeout_seconds: 15, ..Route::new("/helm/release") };
    Webhook::new(Validating, route, context, configs, async |context, review| delete(&context, &review).await)
}

fn configs(context: &Context) -> Vec<WebhookConfig> {
    if context.uninstalls == TeardownMode::Off {
        return Vec::new();
    }
    let mapper = context.discovery.cached();
    let groups: BTreeSet<&str> = mapper.content().map(|resource| &*resource.kind.group).collect();
    // A namespace selector does not cover cluster-scoped members, such as those of Orderly's own release.
    let exempt = json!([&keys::SYSTEM_NAMESPACES[..], &[&context.own_namespace, ""]].concat());
    let home = format!("oldObject.metadata.?annotations[?'{}'].orValue('')", keys::HELM_RELEASE_NAMESPACE);
    let config = WebhookConfig::new("release")
        .rule_for_groups(&["DELETE"], &Vec::from_iter(groups), &["*"], "*")
        .objects_with_label(keys::MANAGED_BY, "Helm")
        .unprotected_namespaces(context.uninstalls_reach(), &context.own_namespace)
        .when(
            "may-be-a-member",
            format!(
                "!({home} in {exempt}) && !has(oldObject.metadata.deletionTimestamp) && !request.?dryRun.orValue(false)"
            ),
        );
    vec![config]
}

async fn delete(context: &Arc<Context>, review: &Review) -> Result<AdmissionResponse> {
    let (request, cluster) = (&review.request, &context.cluster);
    let is_client = !is_control_plane(&request.user_info) && request.user_info.username != context.own_user;
    let member = request.old_object.as_ref().map(|old| &old.metadata);
    let member =
        member.filter(|member| request.operation == "DELETE" && !request.dry_run && is_client && !member.is_deleting());
    let Some((member, release)) = member.zip(member.and_then(Release::of)) else {
        return Ok(AdmissionResponse::allow());
    };
    let cache = &context.limits.releases;
    let slot = cache.slot(&release, &request.user_info.username);
    let undrained = |look: &Look| AdmissionResponse::allow().warning(look.warning.clone());
    if let Some(look) = slot
        .lock()
        .await
        .as_ref()
        .filter(|look| look.is_recent() && look.is_undrained && look.members.contains(&member.uid))
    {
        return Ok(undrained(look));
    }

    let record = newest_record(cluster, &release).await?.filter(|record| is_uninstalling(&record.meta));
    let Some(record) = record else { return Ok(AdmissionResponse::allow()) };
    let (namespace, teardown) = tokio::try_join!(
        cluster.meta(NAMESPACES.named(&record.meta.namespace)),
        cluster.release_teardown_of(&record.meta)
    )?;
    let is_reached = |namespace: &Meta| {
        !namespace.is_deleting()
            && context.uninstalls.treatment_within(namespace, &context.own_namespace) != Treatment::Ignore
    };
    let Some(namespace) = namespace.filter(is_reached) else { return Ok(AdmissionResponse::allow()) };
    let verdict = |teardown| hold::verdict(teardown, member, &request.user_info, Timestamp::MAX, review.arrived);
    if teardown.as_ref().is_some_and(|teardown| verdict(teardown) == Verdict::Allow) {
        return Ok(AdmissionResponse::allow());
    }

    let mut cached = slot.lock().await;
    let look = match cached.as_ref().filter(|look| look.is_recent() && look.is_of(&record.meta)) {
        Some(look) => look.clone(),
        None if teardown.is_none() && cache.has_left(&record.meta) => return Ok(AdmissionResponse::allow()),
        None => {
            let look = start::look(context, review, &namespace, &record, teardown.is_some()).await;
            cache.left.lock().extend(look.warning.is_some().then(|| Look { members: Arc::default(), ..look.clone() }));
            look
        }
    };
    let is_member = look.members.contains(&member.uid);
    // What is no member starts nothing, so its look says nothing of the next DELETE.
    *cached = (is_member || look.warning.is_some()).then(|| look.clone());
    drop(cached);
    if look.is_undrained || !is_member {
        return Ok(undrained(&look));
    }
    hold(context, review, member, &namespace, &record).await
}

async fn hold(
    context: &Context,
    review: &Review,
    member: &Meta,
    namespace: &Meta,
    record: &Item,
) -> Result<AdmissionResponse> {
    let (cluster, user) = (&context.cluster, &review.request.user_info);
    // The drain has begun, so a failed read must not let Helm through.
    let (policies, teardown) =
        tokio::join!(policies_for(cluster, namespace), cluster.release_teardown_of(&record.meta));
    let policies = policies.unwrap_or_default();
    let Ok(mut teardown) = teardown else {
        return Ok(AdmissionResponse::retry(HELD_RETRY_SECONDS, "the release is being drained"));
    };
    let seat = context.limits.holds.try_acquire().ok();
    let end = if seat.is_some() { review.lookup_deadline(TIME_TO_ANSWER) } else { Instant::now() };
    let mut polls = 0;
    loop {
        let Some(current) = &teardown else { return Ok(AdmissionResponse::allow()) };
        match hold::verdict(current, member, user, uninstall::ends_at(current, &policies), Timestamp::now()) {
            Verdict::Allow => return Ok(AdmissionResponse::allow()),
            Verdict::Refuse(lines) => return Ok(AdmissionResponse::deny(409, lines.join(". ")).warning(lines)),
            Verdict::Wait => polls += 1,
        }
        let poll = async {
            tokio::time::sleep(backoff(polls, FIRST_POLL, SLOWEST_POLL)).await;
            cluster.release_teardown_of(&record.meta).await
        };
        let read = tokio::select! {
            () = tokio::time::sleep_until(end.into()) => None,
            () = context.stopping.cancelled() => None,
            read = poll => Some(read),
        };
        match read {
            Some(Ok(fresh)) => teardown = fresh,
            Some(Err(_)) => {}
            None => {
                let (seconds, message) =
                    (hold::retry_seconds(current, seat.is_some(), Timestamp::now()), hold::waiting_message(current));
                return Ok(AdmissionResponse::retry(seconds, &*message).warning([format!("Orderly: {message}")]));
            }
        }
    }
}
