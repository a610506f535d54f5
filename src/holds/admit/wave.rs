//! Keeps a DELETE that may be one of many waiting for a moment, until the others have labelled what they need.
//!
//! It is then allowed. If the object has been labelled meanwhile, the API server runs admission again, and it is held.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::labeller::Labeller;
use super::{Context, search};
use crate::admission::Request;
use crate::api::{GroupKind, Meta, Propagation, Resource, User};
use crate::drain::decide::waiting::is_control_plane;
use crate::drain::rehearsal::is_rehearsal;
use crate::holds::decide::Record;
use crate::holds::decide::needs::{Deleted, Needs, can_be_held, can_be_holder, is_carrier, nameable};
use crate::holds::decide::wave::Pending;
use crate::inventory::{Discovery, KindStore, KindWatches, Listed, Listing, Recent, Scope};
use crate::k8s::Cluster;
use crate::relations::helm::Release;
use crate::relations::installers::{is_parallel, parallel_reconcilers};
use crate::runtime::tasks;

/// For an object that a cleanup of its application needs: nearly as long as the review of that one's DELETE can last.
const LONGEST_WAIT: Duration = Duration::from_millis(9500);
/// Where that is not known. Argo CD's DELETEs of one wave come within some tens of milliseconds.
const WAIT: Duration = Duration::from_secs(2);
/// For any other client, which may well go object by object, and so wait at each.
const SHORT_WAIT: Duration = Duration::from_millis(300);
/// With more cleanups than this, to follow each one's needs would take longer than `WAIT`.
const MAX_FOLLOWED: usize = 32;
/// A kind that has not been listed by then is left out.
const FIRST_LISTS: Duration = Duration::from_secs(30);
/// Longer than the API server spends on one DELETE.
const REMEMBERED: Duration = Duration::from_secs(40);

/// An object whose cleanup has not begun: its kind, namespace and name.
type Holder = (Arc<Resource>, String, String);

#[derive(Default)]
pub struct Waves {
    /// Only spares the wait where it cannot help. The watches start with the first such DELETE.
    pending: OnceLock<(Instant, watch::Receiver<KindStore<Pending>>)>,
    /// The UIDs of what each one's cleanup would need, if this user deleted it.
    needs: Recent<(Holder, String), HashSet<String>>,
    /// By UID. Any write to the object starts admission anew, which must not start the wait anew.
    waited: Mutex<HashMap<String, Instant>>,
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

pub async fn wait(context: &Arc<Context>, kind: &GroupKind, object: &Meta, user: &User, deadline: Instant) {
    let (waves, began) = (&context.waves, Instant::now());
    waves.waited.lock().retain(|_, ended| began - *ended < REMEMBERED);
    let is_labelled = Record::of(object).holders.iter().any(|holder| holder.by == user.username);
    // Helm goes kind by kind, and its release is drained.
    if is_labelled
        || !can_be_held(object)
        || Release::of(object).is_some()
        || waves.waited.lock().contains_key(&object.uid)
    {
        return;
    }
    let (started, pending) = waves.pending.get_or_init(|| (began, start(context)));
    let is_listed = |all: &KindStore<Pending>| all.is_whole() || began - *started > FIRST_LISTS;
    let may_need =
        |(_, uid, it): &(&Arc<Resource>, &String, &Pending)| **uid != object.uid && it.may_need(kind, object);
    // A DELETE is stored only after its labels are, so those are in place by the time that the watch shows it.
    let are_all_deleted =
        async { drop(pending.clone().wait_for(|all| is_listed(all) && !all.entries().any(|it| may_need(&it))).await) };
    let holders = async {
        let mut pending = pending.clone();
        let all = pending.wait_for(is_listed).await.ok()?;
        let holder = |(resource, _, it): (&Arc<Resource>, _, &Pending)| match it {
            Pending::Finalized { namespace, name, .. } => Some((resource.clone(), namespace.clone(), name.clone())),
            Pending::Disk { .. } => None,
        };
        let all: Option<Vec<Holder>> = all.entries().filter(may_need).take(MAX_FOLLOWED + 1).map(holder).collect();
        all.filter(|all| all.len() <= MAX_FOLLOWED)
    };
    let gives_up = async {
        if is_parallel(user)
            && let Some(holders) = holders.await
        {
            if is_needed(context, holders, object, user).await {
                return std::future::pending().await;
            } else if !is_carrier(kind) {
                return;
            }
        }
        tokio::time::sleep_until((began + if is_parallel(user) { WAIT } else { SHORT_WAIT }).into()).await;
        let searches = waves.searches.lock().get(&user.username).cloned().unwrap_or_default();
        searches.closed().await;
    };
    let either = async {
        tokio::select! {
            biased;
            () = are_all_deleted => {}
            () = Box::pin(gives_up) => {}
        }
    };
    context.wait_until(deadline.min(began + LONGEST_WAIT), either).await;
    waves.waited.lock().insert(object.uid.clone(), Instant::now());
}

/// What cannot be read may need it. The replica that is asked about that DELETE is then likely to be slow too.
async fn is_needed(context: &Arc<Context>, holders: Vec<Holder>, object: &Meta, user: &User) -> bool {
    let (shared, user, uid, name) = (context.clone(), user.clone(), object.uid.clone(), object.name.clone());
    let search = async move {
        for holder in holders {
            let (key, needs) = ((holder.clone(), user.username.clone()), Box::pin(needs_of(&shared, &holder, &user)));
            // The first is its CRD.
            if holder.0.qualified() == name
                || shared.waves.needs.read(key, Timestamp::MIN, needs).await?.found.contains(&uid)
            {
                return Ok(true);
            }
        }
        Ok(false)
    };
    context.background.run(search).await.unwrap_or(true)
}

async fn needs_of(
    context: &Arc<Context>,
    (resource, namespace, name): &Holder,
    user: &User,
) -> Listed<HashSet<String>> {
    let object: Value = context.background.cluster.get(resource.at(namespace, name)).await?.unwrap_or_default();
    let deleted = Deleted { requester: user, propagation: Some(Propagation::Foreground), at: Timestamp::now() };
    let all = match Needs::of(&resource.kind, &object, deleted, &nameable(&context.discovery.cached())) {
        Some(needs) => search::find_all(&Labeller::new(context, needs, user.clone(), None), &object).await?,
        None => HashSet::new(),
    };
    Ok(Listing::lasting(all, WAIT))
}

fn start(context: &Context) -> watch::Receiver<KindStore<Pending>> {
    let ((sender, receiver), _entered) = (watch::channel(KindStore::default()), context.background.runtime.enter());
    tasks::spawn("finalizer watches", follow(context.background.cluster.clone(), context.discovery.clone(), sender));
    receiver
}

async fn follow(cluster: Cluster, discovery: Arc<Discovery>, all: watch::Sender<KindStore<Pending>>) {
    let (mut watches, mut mapper) = (KindWatches::new(&cluster, |_| Scope::all()), discovery.subscribe());
    mapper.mark_changed();
    loop {
        tokio::select! {
            (resource, event) = watches.next() => {
                let event = event.map(|object| (object.uid.clone(), Pending::of(&resource.kind, &object)));
                all.send_if_modified(|all| all.note(&resource, event));
            }
            Ok(()) = mapper.changed() => {
                let kinds: BTreeSet<_> = discovery.cached().content().filter(|it| can_be_holder(&it.kind)).cloned().collect();
                watches.set(&kinds);
                all.send_modify(|all| all.set(&kinds));
            }
        }
    }
}
