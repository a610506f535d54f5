//! Reads what a deletion would destroy, strand and leave.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::Reader;
use super::decide::warnings;
use crate::api::{Resource, Unlisted, User};
use crate::inventory::{CONCURRENT_READS, Read, Scope};
use crate::k8s::Cluster;
use crate::k8s::kinds::CRDS;
use crate::relations::impact::index::reads_whole;
use crate::relations::impact::reads::{Reach, Wanted, wanted};
use crate::relations::impact::{Effect, Impact, Index, Seen};
use crate::relations::names::objects::Place;
use crate::runtime::concurrently;

/// For warnings, which are only advice.
pub const TIME_TO_WARN: Duration = Duration::from_secs(3);
/// Kinds and namespaces, for each of which the requester's right to list is asked about.
const MAX_REVIEWS: usize = 32;

/// Each read has an index of its own, so this bounds the memory.
static TURNS: Semaphore = Semaphore::const_new(4);

/// After `limit`, it gives what follows from the reads so far.
pub async fn read(reader: &Reader, roots: &[Place], reach: Reach<'_>, limit: Duration) -> (Impact, Vec<Unlisted>) {
    let (mut index, mut asked, mut unlisted) = (Index::default(), Wanted::new(), Vec::<Unlisted>::new());
    let (mut seen, mut undiscovered) = (Seen::Less, None);
    let rounds = async {
        let _turn = TURNS.acquire().await;
        let mapper = reader.discovery.knowing(roots).await.unwrap_or_else(|error| {
            undiscovered = Some(Unlisted { resource: CRDS.clone(), error });
            reader.discovery.cached()
        });
        loop {
            let all = wanted(roots, &index, &mapper, reach);
            // A tenant may list only their own namespace.
            let is_hidden = |resource| unlisted.iter().any(|it| it.resource == resource);
            let is_covered = |(resource, _): &(Arc<Resource>, String)| {
                let everywhere = (Arc::clone(resource), String::new());
                !is_hidden(everywhere.0.clone()) && (all.contains(&everywhere) || asked.contains(&everywhere))
            };
            let new: Vec<_> = all.difference(&asked).filter(|it| it.1.is_empty() || !is_covered(it)).cloned().collect();
            if new.is_empty() {
                seen = Seen::All;
                break;
            }
            let read = |(resource, home): &(Arc<Resource>, String)| Read {
                is_whole: reads_whole(resource),
                ..Read::metadata(resource, Scope::within(home))
            };
            let reads: Vec<Read> = new.iter().map(read).collect();
            asked.extend(new);
            let round = reader.cluster.read_many(reads, |read, meta, body| index.note(&read.resource, &meta, &body));
            let is_advice = seen != Seen::Less && !matches!(reach, Reach::Whole);
            let Ok(failed) = timeout(if is_advice { TIME_TO_WARN } else { limit }, round).await else { break };
            unlisted.extend(failed);
            seen = Seen::Nearest;
        }
    };
    drop(timeout(limit, Box::pin(rounds)).await);
    // A kind that is not known may have protected objects.
    let seen = if undiscovered.is_some() { Seen::Less } else { seen };
    unlisted.extend(undiscovered);
    unlisted.sort_by(|a, b| a.resource.cmp(&b.resource));
    unlisted.dedup_by(|a, b| a.resource == b.resource);
    (Impact { seen, ..Impact::of(roots, &index) }, unlisted)
}

/// A few lines, which name only what the user may list. `target` is what `orderly plan` takes.
pub async fn warnings(cluster: &Cluster, impact: &Impact, user: &User, target: &str) -> Vec<String> {
    let mut places = Vec::new();
    for (_, effect) in warnings::notable(impact) {
        let place = (&*effect.resource, &*effect.namespace);
        if places.len() < MAX_REVIEWS && !places.contains(&place) {
            places.push(place);
        }
    }
    // One answer for the whole cluster spares those for each namespace.
    let kinds: BTreeSet<_> = places.iter().map(|(resource, _)| (*resource, "")).collect();
    let reviews = kinds.into_iter().chain(places.iter().copied().filter(|(_, home)| !home.is_empty())).map(|place| {
        cluster.is_allowed(user, "list", place.0, place.1, "").map(move |allowed| (place, allowed.unwrap_or(false)))
    });
    let allowed: HashMap<_, _> = concurrently(CONCURRENT_READS, reviews).collect().await;
    let may_list =
        |it: &Effect| [&*it.namespace, ""].iter().any(|home| allowed.get(&(&*it.resource, *home)) == Some(&true));
    warnings::lines(impact, may_list, target)
}
