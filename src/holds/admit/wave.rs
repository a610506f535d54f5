//! Keeps a DELETE that may be one of many waiting for a moment, until the others have labelled what they need.
//!
//! It is then allowed. If the object has been labelled meanwhile, the API server runs admission again, and it is held.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;

use super::Context;
use crate::admission::Request;
use crate::api::{GroupKind, Meta, Propagation, Resource, User};
use crate::drain::decide::waiting::is_control_plane;
use crate::drain::rehearsal::is_rehearsal;
use crate::holds::decide::Record;
use crate::holds::decide::needs::{can_be_held, can_be_holder};
use crate::holds::decide::wave::Pending;
use crate::inventory::{Discovery, Event, KindWatches, Scope};
use crate::k8s::Cluster;
use crate::relations::helm::Release;
use crate::relations::installers::parallel_reconcilers;
use crate::runtime::tasks;

/// Argo CD's DELETEs of one wave come within some tens of milliseconds, but another replica may be slow to label.
const WAIT: Duration = Duration::from_secs(2);
/// For any other client, which may well go object by object, and so wait at each.
const SHORT_WAIT: Duration = Duration::from_millis(300);
/// A kind that has not been listed by then is left out.
const FIRST_LISTS: Duration = Duration::from_secs(30);
/// For labelling that has begun by then. The object's own cleanup counts as begun only for `IN_ADMISSION`.
const LONGEST_WAIT: Duration = Duration::from_secs(8);
/// Longer than the API server spends on one DELETE.
const REMEMBERED: Duration = Duration::from_secs(40);

/// By kind and UID. A kind has None until it has been listed.
type AllPending = BTreeMap<Arc<Resource>, Option<HashMap<String, Pending>>>;

#[derive(Default)]
pub struct Waves {
    /// Only spares the wait where it cannot help. The watches start with the first such DELETE.
    pending: OnceLock<(Instant, watch::Receiver<Option<AllPending>>)>,
    /// By UID. Any write to the object starts admission anew, which must not start the wait anew.
    first_seen: Mutex<HashMap<String, Instant>>,
    /// By requester. Each search that is under way has a receiver.
    searches: Mutex<HashMap<String, watch::Sender<()>>>,
}

/// In CEL. Clients that delete in parallel do so in the foreground by default, and few others do.
pub fn condition() -> String {
    format!(
        "request.?options.?propagationPolicy.orValue('') == 'Foreground' || {}.exists(end, request.userInfo.?username.orValue('').endsWith(end))",
        json!(parallel_reconcilers())
    )
}

fn is_parallel(user: &User) -> bool {
    parallel_reconcilers().iter().any(|end| user.username.ends_with(end))
}

/// As `condition`. Orderly's own carrying out of a DELETE has a precondition.
pub fn includes<O>(request: &Request<O>) -> bool {
    let user = &request.user_info;
    (request.propagation() == Some(Propagation::Foreground) || is_parallel(user))
        && !(is_control_plane(user)
            || is_rehearsal(user)
            || request.is_of_collection()
            || request.has_version_precondition())
}

impl Waves {
    /// The user's waiting DELETEs wait a little longer for as long as this is kept.
    pub fn note_search(&self, user: &User) -> watch::Receiver<()> {
        let mut all = self.searches.lock();
        all.retain(|_, searches| !searches.is_closed());
        all.entry(user.username.clone()).or_default().subscribe()
    }
}

pub async fn wait(context: &Context, kind: &GroupKind, object: &Meta, user: &User, deadline: Instant) {
    let is_labelled = Record::of(object).holders.iter().any(|holder| holder.by == user.username);
    // Helm goes kind by kind, and its release is drained.
    if is_labelled || !can_be_held(object) || Release::of(object).is_some() {
        return;
    }
    let (waves, now) = (&context.waves, Instant::now());
    let began = {
        let mut all = waves.first_seen.lock();
        all.retain(|_, seen| now - *seen < REMEMBERED);
        *all.entry(object.uid.clone()).or_insert(now)
    };
    let (started, mut pending) = waves.pending.get_or_init(|| (now, start(context))).clone();
    let needs_it = |(uid, it): (&String, &Pending)| *uid != object.uid && it.may_need(kind, object);
    let has_none =
        |it: &Option<HashMap<_, _>>| it.as_ref().map_or(now - started > FIRST_LISTS, |it| !it.iter().any(needs_it));
    // A DELETE is stored only after its labels are, so those are in place by the time that the watch shows it.
    let are_all_deleted =
        async { drop(pending.wait_for(|all| all.as_ref().is_some_and(|all| all.values().all(has_none))).await) };
    let end = began + if is_parallel(user) { WAIT } else { SHORT_WAIT };
    if context.wait_until(deadline.min(end), are_all_deleted).await.is_none() {
        let searches = waves.searches.lock().get(&user.username).cloned().unwrap_or_default();
        context.wait_until(deadline.min(began + LONGEST_WAIT), searches.closed()).await;
    }
}

fn start(context: &Context) -> watch::Receiver<Option<AllPending>> {
    let ((sender, receiver), _entered) = (watch::channel(None), context.background.runtime.enter());
    tasks::spawn("finalizer watches", follow(context.background.cluster.clone(), context.discovery.clone(), sender));
    receiver
}

async fn follow(cluster: Cluster, discovery: Arc<Discovery>, all: watch::Sender<Option<AllPending>>) {
    let (mut watches, mut mapper) = (KindWatches::new(&cluster, Scope::all()), discovery.subscribe());
    let mut listing = AllPending::new();
    mapper.mark_changed();
    loop {
        let (resource, event) = tokio::select! {
            event = watches.next() => event,
            Ok(()) = mapper.changed() => {
                let kinds: BTreeSet<_> = discovery.cached().content().filter(|it| can_be_holder(&it.kind)).cloned().collect();
                let new = watches.set(&kinds);
                all.send_modify(|all| {
                    let all = all.get_or_insert_default();
                    all.retain(|kind, _| kinds.contains(kind));
                    all.extend(new.into_iter().map(|kind| (kind, None)));
                });
                continue;
            }
        };
        all.send_if_modified(|all| {
            let Some(known) = all.as_mut().and_then(|all| all.get_mut(&resource)) else { return false };
            let (uid, pending) = match event {
                Event::Init => return listing.insert(resource, Some(HashMap::new())).is_none(),
                Event::InitDone => return std::mem::replace(known, listing.remove(&resource).flatten()) != *known,
                Event::Apply(object) => (object.uid.clone(), Pending::of(&resource.kind, &object)),
                Event::Delete(object) => (object.uid, None),
            };
            let Some(objects) = listing.get_mut(&resource).unwrap_or(known) else { return false };
            let was_pending = objects.remove(&uid).is_some();
            objects.extend(pending.map(|pending| (uid, pending)));
            was_pending
        });
    }
}
