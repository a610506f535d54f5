//! `orderly abandon`.

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde::Serialize;

use super::action::add_abandon;
use super::on_record::{Record, abandon_on_record};
use super::release::{Members, ReleaseArg};
use super::require;
use super::status::snapshot::Snapshot;
use crate::api::release_teardown::argument;
use crate::api::{Abandon, Item, ObjectReference, Teardown};
use crate::cmdutil::output::{Output, Page, Report, confirm};
use crate::cmdutil::target::{ObjectName, Target};
use crate::drain::decide::finalizers::{is_kubernetes, third_party};
use crate::drain::decide::{Evidence, Inventory, Step};
use crate::inventory::Discovery;
use crate::k8s::Cluster;
use crate::k8s::events::Event;
use crate::util::text::{counted, some_of};

const MAX_SHOWN: usize = 40;

#[derive(clap::Args)]
pub struct Args {
    /// A namespace that has a Teardown, or one stuck object as TYPE/NAME
    #[arg(value_name = "NAMESPACE|TYPE/NAME", value_parser = Target::parse, required_unless_present = "release")]
    target: Option<Target>,
    #[command(flatten)]
    release: ReleaseArg,
    /// Why, for the record
    #[arg(long, value_name = "TEXT", value_parser = super::reason)]
    reason: String,
    /// Only this object of the namespace or the release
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
    #[serde(skip_serializing_if = "Option::is_none")]
    release: Option<String>,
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
    let is_done = matches!(args.target, Some(Target::Object(_)));
    let (namespace, record, objects) = match (&args.target, args.release.given(cluster, namespace)) {
        (Some(Target::Object(name)), _) => {
            ensure!(args.object.is_none(), "--object narrows a namespace; with TYPE/NAME, leave it out");
            let item = name.require(cluster, &discovery.cached(), namespace).await?;
            let (record, loss) = one_object(cluster, &item, &by, &args).await?;
            (item.meta.namespace.clone(), record, vec![loss])
        }
        (Some(Target::Namespace(name)), _) => {
            let (namespace, teardown) = require::teardown(cluster, name).await?;
            let (entry, amended) = amend(&teardown, &discovery, &args)?;
            let snapshot = Snapshot::take(cluster, &discovery, namespace, None).await?;
            let step = snapshot.step(&amended, &Evidence::default());
            let losses =
                confirm_losses(&teardown, &entry, &step, &snapshot.inventory, Some(&snapshot.namespace), &args)?;
            (name.clone(), Some(Record::of(&add_abandon(cluster, &teardown, &entry).await?)), losses)
        }
        (None, release) => {
            let (record, teardown) = release.context("name a namespace or a release")?.draining(cluster).await?;
            let (entry, amended) = amend(&teardown, &discovery, &args)?;
            let members = Members::list(cluster, &discovery, &record, Some(&teardown)).await?;
            let step = members.step(&amended, &Evidence::default());
            let losses = confirm_losses(&teardown, &entry, &step, &members.contents.inventory, None, &args)?;
            (record.meta.namespace, Some(Record::of(&add_abandon(cluster, &teardown, &entry).await?)), losses)
        }
    };
    let (teardown, release) = record.map_or((None, None), |record| (Some(record.name), record.release));
    let (reason, at) = (args.reason, Timestamp::now());
    args.output.show(&Receipt { namespace, release, teardown, by, reason, at, objects, is_done })
}

/// The entry for `spec.abandon`, and the record with it. The controller records each object, and then removes its finalizers.
fn amend(teardown: &Teardown, discovery: &Discovery, args: &Args) -> anyhow::Result<(Abandon, Teardown)> {
    ensure!(!teardown.is_cancelled(), "the deletion of {} was cancelled", teardown.spec.subject());
    let kind = args.object.as_ref().map(|object| object.resource(&discovery.cached())).transpose()?;
    let (group, kind) = kind.map(|resource| (resource.kind.group.clone(), resource.kind.kind.clone())).unzip();
    let object = args.object.as_ref().map(|object| object.name.clone());
    let entry = Abandon {
        reason: args.reason.clone(),
        group,
        kind,
        name: object,
        finalizer: args.finalizer.clone(),
        ..Abandon::default()
    };
    let mut amended = teardown.clone();
    amended.spec.abandon.push(entry.clone());
    Ok((entry, amended))
}

/// Shows what the entry gives up, asks, and returns what it gives up at once.
fn confirm_losses(
    teardown: &Teardown,
    entry: &Abandon,
    step: &Step<'_>,
    inventory: &Inventory,
    namespace: Option<&Item>,
    args: &Args,
) -> anyhow::Result<Vec<Loss>> {
    let loss = |item: &Item| Loss {
        object: item.reference(),
        finalizers: third_party(&item.meta).filter(|name| entry.covers(item, name)).cloned().collect(),
    };
    let covered = inventory.items.iter().chain(namespace).map(loss).filter(|loss| !loss.finalizers.is_empty());
    let (now, later): (Vec<Loss>, Vec<Loss>) =
        covered.partition(|loss| step.removal.iter().any(|removal| removal.item.meta.uid == loss.object.uid));
    let may_match = !now.is_empty() || !later.is_empty() || !inventory.is_complete();
    let (subject, argument) = (teardown.spec.subject(), teardown.spec.argument());
    ensure!(may_match, "nothing in {subject} has such a finalizer; see: orderly status {argument}");

    let mut preview = preview(&now);
    if !later.is_empty() {
        let names = some_of(later.iter().map(Loss::label), 5, later.len());
        preview.section(format!("Also covered, but only if their own cleanup blocks in its turn: {names}"));
    }
    if !inventory.is_complete() {
        let kinds = counted(inventory.failures.len(), "kind");
        preview.section(format!("{kinds} could not be listed, so there may be more."));
    }
    confirm(&preview, args.yes)?;
    Ok(now)
}

/// Removes the finalizers with the caller's own rights, unless a drain is open and must record it.
async fn one_object(cluster: &Cluster, item: &Item, by: &str, args: &Args) -> anyhow::Result<(Option<Record>, Loss)> {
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
        namespace: Some(item.meta.namespace.clone()).filter(|namespace| !namespace.is_empty()),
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
    if let Err(error) = cluster.publish_or_in(event, "default").await {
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
            Some(teardown) if self.release.is_some() => format!("Recorded in releaseteardown/{teardown}, {signed}"),
            Some(teardown) => format!("Recorded in teardown/{teardown}, {signed}"),
            None => format!("Abandoned {signed}"),
        });
        if self.is_done {
            write_losses(&self.objects, page);
        } else {
            let name = argument(&self.namespace, self.release.as_deref());
            page.line(format!("Orderly now removes the finalizers. Follow it with: orderly status {name} --watch"));
        }
    }
}
