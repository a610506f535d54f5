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
use crate::api::{GroupKind, Meta, Resource, User};
use crate::holds::decide::Record;
use crate::holds::decide::needs::{can_be_held, can_be_holder};
use crate::holds::decide::wave::Pending;
use crate::inventory::{Discovery, Event, KindWatches, Scope};
use crate::k8s::Cluster;
use crate::relations::helm::Release;
use crate::relations::installers::parallel_reconcilers;
use crate::runtime::tasks;

/// Argo CD's DELETEs of one wave come within some tens of milliseconds.
const WAIT: Duration = Duration::from_secs(2);
/// For labelling that has begun by then. The object's own cleanup counts as begun only for `IN_ADMISSION`.
const LONGEST_WAIT: Duration = Duration::from_secs(4);
/// Longer than the API server spends on one DELETE.
const REMEMBERED: Duration = Duration::from_secs(40);

/// By kind and UID. A kind has None until it has been listed.
type AllPending = BTreeMap<Arc<Resource>, Option<HashMap<String, Pending>>>;

#[derive(Default)]
pub struct Waves {
    /// Only spares the wait where it cannot help. The watches start with the first such DELETE.
    pending: OnceLock<watch::Receiver<Option<AllPending>>>,
    /// By UID. Any write to the object starts admission anew, which must not start the wait anew.
    first_seen: Mutex<HashMap<String, Instant>>,
    /// Each search that is under way has a receiver.
    searches: watch::Sender<()>,
}

/// In CEL. Clients that delete in parallel do so in the foreground by default, and few others do.
pub fn condition() -> String {
    format!(
        "request.?options.?propagationPolicy.orValue('') == 'Foreground' || {}.exists(end, request.userInfo.?username.orValue('').endsWith(end))",
        json!(parallel_reconcilers())
    )
}

impl Waves {
    /// Waiting DELETEs wait a little longer for as long as this is kept.
    pub fn note_search(&self) -> watch::Receiver<()> {
        self.searches.subscribe()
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
    let mut pending = waves.pending.get_or_init(|| start(context)).clone();
    let is_alone = |all: &Option<AllPending>| {
        let needs_it = |(uid, it): (&String, &Pending)| *uid != object.uid && it.may_need(kind, object);
        all.as_ref().is_some_and(|all| all.values().all(|it| it.as_ref().is_some_and(|it| !it.iter().any(needs_it))))
    };
    // A DELETE is stored only after its labels are, so those are in place by the time that the watch shows it.
    let are_all_deleted = async { drop(pending.wait_for(is_alone).await) };
    if context.wait_until(deadline.min(began + WAIT), are_all_deleted).await.is_none() {
        context.wait_until(deadline.min(began + LONGEST_WAIT), waves.searches.closed()).await;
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
