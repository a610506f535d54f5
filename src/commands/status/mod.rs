//! `orderly status`.

pub mod all;
mod held;
mod object;
mod release;
pub mod report;
pub mod snapshot;
pub mod text;

use serde_json::Value;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use self::report::{NamespaceReport, Stage};
use self::snapshot::Snapshot;
use super::release::ReleaseArg;
use crate::api::{Teardown, keys};
use crate::cmdutil::output::{Format, Output, progress};
use crate::cmdutil::target::Target;
use crate::cmdutil::waiting::StuckAfter;
use crate::drain::inventory::read_namespace;
use crate::inventory::{Discovery, Scope};
use crate::k8s::Cluster;
use crate::k8s::kinds::TEARDOWNS;
use crate::util::text::printable;

const POLL: Duration = Duration::from_millis(500);

/// With no record to read, each poll lists every kind.
const UNRECORDED_POLL: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Args {
    /// A namespace, or one object as TYPE/NAME
    #[arg(value_name = "NAMESPACE|TYPE/NAME", value_parser = Target::parse, required_unless_present_any = ["release", "all_namespaces"])]
    target: Option<Target>,
    #[command(flatten)]
    release: ReleaseArg,
    /// List all that is draining, held or stuck in the cluster
    #[arg(short = 'A', long, conflicts_with_all = ["target", "release", "watch"])]
    all_namespaces: bool,
    #[command(flatten)]
    stuck_after: StuckAfter,
    /// Follow it until it is gone or the deletion is cancelled
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    output: Output,
}

pub async fn run(cluster: &Cluster, namespace: Option<&str>, args: Args) -> Result<()> {
    let discovery = Discovery::start(cluster).await?;
    if args.all_namespaces {
        return all::run(cluster, &discovery, args.stuck_after, args.output).await;
    }
    match (&args.target, args.release.given(cluster, namespace)) {
        (Some(Target::Object(name)), _) => object::run(cluster, &discovery.cached(), namespace, name, &args).await,
        (Some(Target::Namespace(name)), _) => {
            let Some(report) = read(cluster, &discovery, name, None, true).await? else {
                bail!("namespace {name} was not found, and has no Teardown")
            };
            let uid = report.uid.clone();
            follow(report, &args, async || read(cluster, &discovery, name, Some(&uid), false).await).await
        }
        (None, release) => {
            let release = release.context("name a namespace or a release")?;
            let report =
                release::read(cluster, &discovery, release, true).await?.with_context(|| release.not_found())?;
            follow(report, &args, async || release::read(cluster, &discovery, release, false).await).await
        }
    }
}

/// With `uid`, ignores other namespaces of the same name. Without `lists`, reports a Teardown's status as stored.
async fn read(
    cluster: &Cluster,
    discovery: &Discovery,
    name: &str,
    uid: Option<&str>,
    lists: bool,
) -> Result<Option<NamespaceReport>> {
    let namespace = read_namespace(cluster, name).await?.filter(|found| uid.is_none_or(|uid| found.meta.uid == uid));
    let Some(namespace) = namespace else {
        let records =
            cluster.list::<Value>(&TEARDOWNS, &Scope::all().labelled(format!("{}={name}", keys::NAMESPACE))).await;
        let records = match cluster.or_not_installed(&TEARDOWNS, records).await {
            Err(error) if error.is_forbidden() && uid.is_some() => return Ok(None),
            records => {
                records.with_context(|| format!("namespace {name} was not found, and Teardowns cannot be read"))?
            }
        };
        let records = records.into_iter().filter_map(|record| serde_json::from_value::<Teardown>(record).ok());
        let records = records.filter(|record| uid.is_none_or(|uid| record.spec.namespace.uid == uid));
        let latest = records.max_by_key(|record| record.spec.requested_at);
        return Ok(latest.map(|record| NamespaceReport::recorded(&record, false)));
    };
    let is_going = namespace.meta.is_deleting() || namespace.meta.labels.contains_key(keys::DRAINING);
    Ok(Some(match cluster.teardown_of(&namespace.meta).await {
        // A tenant cannot read Teardowns, but can see what is left in the namespace.
        Err(error) if error.is_forbidden() && is_going => {
            Snapshot::take(cluster, discovery, namespace, None).await?.report(cluster).await.without_record()
        }
        Err(error) if error.is_forbidden() => {
            NamespaceReport::unrecorded(&namespace.meta, Stage::Active).without_record()
        }
        Err(error) => return Err(error.into()),
        Ok(None) if !namespace.meta.is_deleting() => NamespaceReport::unrecorded(&namespace.meta, Stage::Active),
        Ok(Some(record)) if !lists || record.is_cancelled() => {
            NamespaceReport::recorded(&record, namespace.meta.is_deleting())
        }
        Ok(record) => Snapshot::take(cluster, discovery, namespace, record).await?.report(cluster).await,
    }))
}

async fn follow(
    mut shown: NamespaceReport,
    args: &Args,
    read: impl AsyncFn() -> Result<Option<NamespaceReport>>,
) -> Result<()> {
    let (output, mut total) = (args.output, 0);
    output.show(&shown)?;
    if !args.watch {
        return Ok(());
    }
    let bar = progress(0);
    while !shown.is_over() {
        total = total.max(shown.remaining);
        bar.set_length(total.into());
        bar.set_position((total - shown.remaining).into());
        bar.set_message(printable(&shown.message));
        let is_cheap = shown.teardown.is_some() || shown.phase == Stage::Active;
        tokio::time::sleep(if is_cheap { POLL } else { UNRECORDED_POLL }).await;
        let report = read().await?.unwrap_or_else(|| shown.gone());
        let is_notable = report.is_over()
            || report.blocked_resources != shown.blocked_resources
            || report.next_step != shown.next_step;
        let has_moved = (&report.message, report.phase) != (&shown.message, shown.phase);
        let separator = match output.format {
            Format::Text => "\n",
            Format::Yaml => "---\n",
            Format::Json => "",
        };
        if is_notable || (has_moved && output.format != Format::Text) {
            bar.suspend(|| crate::cmdutil::output::print(separator).and_then(|()| output.show(&report)))?;
        } else if has_moved && bar.is_hidden() {
            crate::cmdutil::output::print(&format!("{}: {}\n", report.phase, printable(&report.message)))?;
        }
        shown = report;
    }
    Ok(())
}
