//! `orderly abandon`.

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde::Serialize;

use super::action::add_abandon;
use super::on_record::abandon_on_record;
use super::require;
use super::status::snapshot::Snapshot;
use crate::api::{Abandon, Item, ObjectReference};
use crate::cmdutil::output::{Output, Page, Report, confirm};
use crate::cmdutil::target::{ObjectName, Target};
use crate::k8s::events::Event;
use crate::k8s::{Cluster, Discovery};
use crate::teardown::decide::Evidence;
use crate::teardown::decide::finalizers::{is_kubernetes, third_party};
use crate::util::text::{counted, some_of};

const MAX_SHOWN: usize = 40;

#[derive(clap::Args)]
pub struct Args {
    /// A namespace that has a Teardown, or one stuck object as TYPE/NAME
    #[arg(value_name = "NAMESPACE|TYPE/NAME", value_parser = Target::parse)]
    target: Target,
    /// Why, for the record
    #[arg(long, value_name = "TEXT", value_parser = super::reason)]
    reason: String,
    /// Only this object of the namespace
    #[arg(long, value_name = "TYPE/NAME", value_parser = ObjectName::parse)]
    object: Option<ObjectName>,
    /// Only this finalizer
    #[arg(long, value_name = "NAME")]
    finalizer: Option<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Receipt {
    namespace: String,
    /// The Teardown that records this. None if the command removed the finalizers itself.
    teardown: Option<String>,
    by: String,
    reason: String,
    at: Timestamp,
    objects: Vec<Loss>,
    /// The finalizers are gone already.
    #[serde(skip)]
    is_done: bool,
}

#[derive(Serialize)]
struct Loss {
    #[serde(flatten)]
    object: ObjectReference,
    finalizers: Vec<String>,
}

pub async fn run(cluster: &Cluster, namespace: Option<&str>, args: Args) -> anyhow::Result<()> {
    let is_built_in = args.finalizer.as_deref().is_some_and(is_kubernetes);
    ensure!(!is_built_in, "that finalizer is Kubernetes' own, and is never removed");
    let discovery = Discovery::start(cluster).await?;
    let by = cluster.username().await?;
    let (namespace, teardown, objects) = match &args.target {
        Target::Namespace(name) => {
            let (teardown, objects) = in_namespace(cluster, &discovery, name, &args).await?;
            (name.clone(), Some(teardown), objects)
        }
        Target::Object(name) => {
            ensure!(args.object.is_none(), "--object narrows a namespace; with TYPE/NAME, leave it out");
            let item = name.require(cluster, &discovery.cached(), namespace).await?;
            let (teardown, loss) = one_object(cluster, &item, &by, &args).await?;
            (item.meta.namespace.clone(), teardown, vec![loss])
        }
    };
    let is_done = matches!(args.target, Target::Object(_));
    args.output.show(&Receipt { namespace, teardown, by, reason: args.reason, at: Timestamp::now(), objects, is_done })
}

/// Only appends to `spec.abandon`. The controller records each object, and then removes its finalizers.
async fn in_namespace(
    cluster: &Cluster,
    discovery: &Discovery,
    name: &str,
    args: &Args,
) -> anyhow::Result<(String, Vec<Loss>)> {
    let (namespace, teardown) = require::teardown(cluster, name).await?;
    ensure!(!teardown.is_cancelled(), "the deletion of namespace {name} was cancelled");
    let kind = args.object.as_ref().map(|object| object.resource(&discovery.cached())).transpose()?;
    let (group, kind) = kind.map(|resource| (resource.kind.group.clone(), resource.kind.kind.clone())).unzip();
    let object = args.object.as_ref().map(|object| object.name.clone());
    let entry =
        Abandon { reason: args.reason.clone(), group, kind, name: object, finalizer: args.finalizer.clone(), by: None };

    let snapshot = Snapshot::take(cluster, discovery, namespace, None).await?;
    let mut amended = teardown.clone();
    amended.spec.abandon.push(entry.clone());
    let step = snapshot.step(&amended, &Evidence::default());
    let loss = |item: &Item| Loss {
        object: item.reference(),
        finalizers: third_party(&item.meta).filter(|name| entry.covers(item, name)).cloned().collect(),
    };
    let items = snapshot.inventory.items.iter().chain([&snapshot.namespace]);
    let covered = items.map(loss).filter(|loss| !loss.finalizers.is_empty());
    let (now, later): (Vec<Loss>, Vec<Loss>) =
        covered.partition(|loss| step.removal.iter().any(|removal| removal.item.meta.uid == loss.object.uid));
    let may_match = !now.is_empty() || !later.is_empty() || !snapshot.inventory.is_complete();
    ensure!(may_match, "nothing in namespace {name} has such a finalizer; see: orderly status {name}");

    let mut preview = preview(&now);
    if !later.is_empty() {
        let names = some_of(later.iter().map(Loss::label), 5, later.len());
        preview.section(format!("Also covered, but only if their own cleanup blocks in its turn: {names}"));
    }
    if !snapshot.inventory.is_complete() {
        let kinds = counted(snapshot.inventory.failures.len(), "kind");
        preview.section(format!("{kinds} could not be listed, so there may be more."));
    }
    confirm(&preview, args.yes)?;
    add_abandon(cluster, &teardown, &entry).await?;
    Ok((teardown.name().to_owned(), now))
}

/// Removes the finalizers with the caller's own rights, unless the namespace has a Teardown that must record it.
async fn one_object(cluster: &Cluster, item: &Item, by: &str, args: &Args) -> anyhow::Result<(Option<String>, Loss)> {
    ensure!(item.meta.is_deleting(), "{item} is not being deleted, so there is no cleanup to abandon");
    let is_chosen = |name: &&String| args.finalizer.as_ref().is_none_or(|only| only == *name);
    let finalizers: Vec<String> = third_party(&item.meta).filter(is_chosen).cloned().collect();
    let present = item.meta.finalizers.join(", ");
    ensure!(!finalizers.is_empty(), "{item} has no such third-party finalizer; it has: {present}");
    let loss = Loss { object: item.reference(), finalizers };
    confirm(&preview(std::slice::from_ref(&loss)), args.yes)?;
    let entry = Abandon {
        reason: args.reason.clone(),
        group: Some(item.kind().group.clone()),
        kind: Some(item.kind().kind.clone()),
        name: Some(item.meta.name.clone()),
        finalizer: args.finalizer.clone(),
        by: Some(by.to_owned()),
    };
    let teardown = abandon_on_record(cluster, item, entry, &loss.finalizers).await?;
    if teardown.is_none() {
        let removal = cluster.remove_finalizers(&item.resource, &item.meta, &loss.finalizers);
        removal.await.with_context(|| format!("the finalizers of {item} were not removed"))?;
    }

    let (Item { resource, meta, .. }, removed) = (item, loss.finalizers.join(", "));
    let message = format!("{by} removed {removed} from {item} in namespace {}: {}", meta.namespace, args.reason);
    let event = Event { resource, object: meta, is_warning: true, reason: "Abandoned", message: &message };
    if let Err(error) = cluster.publish_anywhere(event).await {
        eprintln!("warning: no Event could be left, so keep this receipt: {error}");
    }
    Ok((teardown, loss))
}

impl Loss {
    fn label(&self) -> String {
        format!("{}/{}", self.object.kind, self.object.name)
    }
}

fn write_losses(losses: &[Loss], page: &mut Page) {
    let rows = losses.iter().take(MAX_SHOWN).map(|loss| [loss.label(), loss.finalizers.join(", ")]);
    page.table(["OBJECT", "FINALIZERS"], rows);
    if losses.len() > MAX_SHOWN {
        page.line(format!("and {} more", losses.len() - MAX_SHOWN));
    }
}

fn preview(losses: &[Loss]) -> Page {
    let mut page = Page::default();
    if !losses.is_empty() {
        page.line("These will go WITHOUT their cleanup. Whatever they manage outside the cluster is left behind:");
        write_losses(losses, &mut page);
    }
    page
}

impl Report for Receipt {
    fn write(&self, page: &mut Page) {
        let signed = format!("by {} at {}: {}", self.by, self.at.strftime("%F %T UTC"), self.reason);
        page.line(match &self.teardown {
            Some(teardown) => format!("Recorded in teardown/{teardown}, {signed}"),
            None => format!("Abandoned {signed}"),
        });
        if self.is_done {
            write_losses(&self.objects, page);
        } else {
            let name = &self.namespace;
            page.line(format!("Orderly now removes the finalizers. Follow it with: orderly status {name} --watch"));
        }
    }
}
