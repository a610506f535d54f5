//! What `status -A` says: every deletion that has not ended. `audit` shows the stuck ones among them.

use std::sync::Arc;

use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::Value;

use super::causes::causes;
use crate::api::{Blocked, Item, Meta, Phase, Resource, RestMapper, Teardown, Unlisted, keys};
use crate::commands::common::located::ObjectId;
use crate::commands::common::output::{Output, Page, Report};
use crate::commands::common::scan::{scan, write_unlisted};
use crate::commands::common::stuck;
use crate::commands::common::target::spelled;
use crate::commands::common::waiting::{StuckAfter, Waiting};
use crate::drain::Reader;
use crate::drain::decide::{Evidence, reasons};
use crate::holds::Holds;
use crate::holds::decide::needs::is_holdable;
use crate::holds::decide::record::is_labelled;
use crate::k8s::Cluster;
use crate::k8s::kinds::{NAMESPACES, RELEASE_TEARDOWNS, TEARDOWNS};
use crate::util::text::{counted, some_of};

const CONCURRENT_READS: usize = 4;
/// More deletions than this are shown by cause.
const MAX_ROWS: usize = 10;

#[derive(Serialize)]
struct Overview {
    items: Vec<Waiting>,
    unlisted: Vec<Unlisted>,
}

pub async fn run(reader: &Reader, after: StuckAfter, output: Output) -> anyhow::Result<()> {
    let (cluster, mapper, mut stuck, mut labelled) =
        (&reader.cluster, reader.discovery.cached(), Vec::new(), Vec::new());
    let visit = |resource: &Arc<Resource>, meta: Meta| {
        if after.covers(&meta) {
            stuck.push(Item::new(resource.clone(), meta, Value::Null));
        } else if is_labelled(&meta) && is_holdable(&resource.kind) {
            labelled.push(Item::new(resource.clone(), meta, Value::Null));
        }
    };
    let unlisted = scan(cluster, &mapper, None, visit).await?;
    let mut items = deletions(cluster, &mapper, None, &stuck, after).await;
    items.extend(holds(reader, &labelled).await);
    output.show(&Overview { items, unlisted })
}

/// The namespaces and releases that are being deleted, and then the objects in `stuck`, each with its cause.
pub async fn deletions(
    cluster: &Cluster,
    mapper: &RestMapper,
    namespace: Option<&str>,
    stuck: &[Item],
    after: StuckAfter,
) -> Vec<Waiting> {
    let objects = objects(cluster, mapper, stuck).await;
    // What the caller may not read, the scan has reported.
    let namespaces = cluster.namespaces(namespace).await;
    let (teardowns, releases) =
        tokio::join!(cluster.teardowns(&TEARDOWNS, ""), cluster.teardowns(&RELEASE_TEARDOWNS, ""));
    let records = [teardowns, releases].into_iter().flatten().flatten();
    let is_open =
        |record: &Teardown| !record.is_closed() && namespace.is_none_or(|name| record.spec.namespace.name == name);
    let records: Vec<Teardown> = records.filter(is_open).collect();
    let is_recorded = |home: &Meta| {
        records.iter().any(|record| record.spec.release.is_none() && record.spec.namespace.uid == home.uid)
    };
    let is_going = |home: &&Meta| home.is_deleting() || home.labels.contains_key(keys::DRAINING);

    let mut all: Vec<Waiting> = records.iter().map(|record| recorded(record, after)).collect();
    let unrecorded = namespaces.iter().flatten().filter(is_going).filter(|home| !is_recorded(home));
    let unrecorded = stream::iter(unrecorded).map(|home| unrecorded_namespace(cluster, mapper, home, &objects, after));
    all.extend(unrecorded.buffered(CONCURRENT_READS).collect::<Vec<_>>().await);
    all.sort_by(|a, b| a.object.cmp(&b.object));
    all.extend(objects);
    all
}

fn recorded(record: &Teardown, after: StuckAfter) -> Waiting {
    let (spec, status) = (&record.spec, record.status.clone().unwrap_or_default());
    let home = spec.namespace.name.clone();
    let object = match &spec.release {
        Some(release) => ObjectId {
            namespace: home,
            kind: "Release".to_owned(),
            name: release.name.clone(),
            api_version: String::new(),
        },
        None => ObjectId::named(&NAMESPACES, "", &home),
    };
    let moved = [status.last_progress_at, status.starts_at, status.released_at].into_iter().flatten().max();
    let why = match status.blocked_resources.first() {
        Some(entry) => format!("it waits for {}/{}: {}", entry.kind, entry.name, entry.reason),
        None if record.status.is_none() => "Orderly has not begun; if this lasts, check that it is running".to_owned(),
        None => status.message,
    };
    Waiting {
        object,
        state: format!("{:?}", status.phase),
        stuck: status.phase != Phase::Cancelled && after.has_passed(moved.unwrap_or(spec.requested_at)),
        since: Some(spec.requested_at),
        finalizers: Vec::new(),
        why,
        next: format!("orderly status {}", spec.argument()),
    }
}

async fn unrecorded_namespace(
    cluster: &Cluster,
    mapper: &RestMapper,
    home: &Meta,
    objects: &[Waiting],
    after: StuckAfter,
) -> Waiting {
    let inside: Vec<&Waiting> = objects.iter().filter(|row| row.object.namespace == home.name).collect();
    let why = if let Some(first) = inside.first() {
        let names = some_of(inside.iter().map(|row| row.object.label()), 1, inside.len());
        format!("it waits for {names}: {}", first.why)
    } else if !home.is_deleting() {
        format!("it is labelled {}, and its Teardown is missing or cannot be read", keys::DRAINING)
    } else if !after.covers(home) {
        "Kubernetes is deleting what is in it".to_owned()
    } else if let Some((group, version)) = mapper.stale.first() {
        format!(
            "the APIService {version}.{group} is down, and Kubernetes finishes no namespace until it is repaired or removed"
        )
    } else {
        match cluster.get(NAMESPACES.named(&home.name)).await {
            Ok(Some(body)) => {
                reasons::reason(&Item::new(NAMESPACES.clone(), home.clone(), body), None, &Evidence::default(), None)
            }
            Ok(None) => "it has just gone".to_owned(),
            Err(error) => format!("it cannot be read: {error}"),
        }
    };
    Waiting {
        object: ObjectId::new(&NAMESPACES, home),
        state: if home.is_deleting() { "Terminating" } else { "Draining" }.to_owned(),
        stuck: after.covers(home),
        since: home.deletion_timestamp,
        finalizers: home.finalizers.clone(),
        why,
        next: format!("orderly status {}", home.name),
    }
}

async fn objects(cluster: &Cluster, mapper: &RestMapper, stuck: &[Item]) -> Vec<Waiting> {
    let mut items: Vec<&Item> = stuck.iter().filter(|item| *item.kind() != NAMESPACES.kind).collect();
    items.sort_by_key(|item| (&item.meta.namespace, item.kind(), &item.meta.name));
    let describe = |(item, Blocked { since, finalizers, reason, .. }): (&&Item, Blocked)| Waiting {
        stuck: true,
        since: Some(since),
        finalizers,
        ..row(item, "Terminating", reason)
    };
    items.iter().zip(causes(cluster, mapper, &items).await).map(describe).collect()
}

async fn holds(reader: &Reader, labelled: &[Item]) -> Vec<Waiting> {
    let holds = Holds::unverified(reader);
    let held = async |item: &Item| {
        let hold = holds.hold_on(&item.resource, &item.meta).await?;
        Some(Waiting { since: Some(hold.since), ..row(item, "Held", hold.explain()) })
    };
    let rows = stream::iter(labelled).map(held).buffered(CONCURRENT_READS).filter_map(std::future::ready);
    let mut rows: Vec<Waiting> = rows.collect().await;
    rows.sort_by(|a, b| a.object.cmp(&b.object));
    rows
}

fn row(item: &Item, state: &str, why: String) -> Waiting {
    let object = ObjectId::new(&item.resource, &item.meta);
    let place = if object.namespace.is_empty() { String::new() } else { format!(" -n {}", object.namespace) };
    let next = format!("orderly status {}{place}", spelled(&object.api_version, &object.kind, &object.name));
    Waiting { object, state: state.to_owned(), stuck: false, since: None, finalizers: Vec::new(), why, next }
}

impl Report for Overview {
    fn write(&self, page: &mut Page) {
        if self.items.is_empty() {
            page.line("Nothing is draining, held or stuck.");
        }
        stuck::table(&self.items, page, self.items.len() <= MAX_ROWS);
        let stuck = self.items.iter().filter(|item| item.stuck).count();
        if stuck > 0 {
            page.line(format!("Stuck: {}.", counted(stuck, "deletion")));
        }
        write_unlisted(&self.unlisted, page);
    }
}
