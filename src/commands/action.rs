//! `orderly hand-over` and `orderly cancel`.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use super::common::named::ReleaseArg;
use super::common::output::{Output, Page, Report};
use super::common::target;
use super::status::text::write_deletions;
use crate::api::teardown::Action;
use crate::api::{Abandon, Deleted, Teardown, TeardownSpec};
use crate::drain::decide::step::record;
use crate::k8s::write::retry_on_conflict;
use crate::k8s::{Cluster, Error};
use crate::util::text::counted;

#[derive(clap::Args)]
pub struct Args {
    /// The namespace
    #[arg(value_name = "NAMESPACE", value_parser = target::namespace_name, required_unless_present = "release")]
    target: Option<String>,
    #[command(flatten)]
    release: ReleaseArg,
    /// Why, for the record
    #[arg(long, value_name = "TEXT", value_parser = super::reason)]
    reason: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Decision {
    namespace: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    release: Option<String>,
    teardown: String,
    action: Action,
    by: Option<String>,
    reason: Option<String>,
    remaining: u32,
    deletions: Vec<Deleted>,
}

pub async fn run(cluster: &Cluster, namespace: Option<&str>, action: Action, args: Args) -> Result<()> {
    let named = args.release.or(args.target.as_deref(), cluster, namespace);
    let ((found, teardown), name) = (named.recorded(cluster).await?, named.namespace);
    let is_late = named.release.is_none() && found.is_deleting();
    ensure!(!is_late, "it is too late: namespace {name} is already Terminating. See: orderly status {name}");
    let edited = edit_spec(cluster, &teardown, |_| json!({"action": action, "actionReason": args.reason})).await?;
    let (teardown, remaining) = (edited.name().to_owned(), edited.status.as_ref().map_or(0, |status| status.remaining));
    args.output.show(&Decision {
        namespace: edited.spec.namespace.name,
        release: edited.spec.release.map(|release| release.name),
        teardown,
        action,
        by: edited.spec.action_by,
        reason: edited.spec.action_reason,
        remaining,
        deletions: edited.status.as_ref().map(record::deletions).unwrap_or_default(),
    })
}

pub async fn add_abandon(cluster: &Cluster, teardown: &Teardown, entry: &Abandon) -> Result<Teardown> {
    edit_spec(cluster, teardown, |spec| json!({"abandon": spec.abandon.iter().chain([entry]).collect::<Vec<_>>()}))
        .await
}

/// Merges fields into the spec. Fails if the Teardown has been replaced by another of the same name.
async fn edit_spec(
    cluster: &Cluster,
    teardown: &Teardown,
    fields: impl Fn(&TeardownSpec) -> Value,
) -> Result<Teardown> {
    let at = teardown.resource().named(teardown.name());
    let edit = async |_| {
        let current =
            cluster.get::<Teardown>(at).await?.filter(|current| current.metadata.uid == teardown.metadata.uid);
        let current = current.ok_or(Error::Impossible("the Teardown was deleted meanwhile"))?;
        cluster.merge(at, current.version(), json!({"spec": fields(&current.spec)})).await
    };
    match retry_on_conflict(edit).await {
        Err(error) if error.code() == Some(500) && error.is_from_admission() => Err(error)
            .context("Orderly must be running to record a decision; the runbook says how to delete or keep the namespace while it is down"),
        result => Ok(result?),
    }
}

impl Report for Decision {
    fn write(&self, page: &mut Page) {
        let Self { namespace, teardown, .. } = self;
        let left = counted(self.remaining, "object");
        match (self.action, &self.release) {
            (Action::HandOver, None) => {
                page.line(format!("Namespace {namespace} is handed over to Kubernetes, with {left} not cleaned up."));
                page.line(format!("Follow it with: orderly status {namespace} --watch"));
            }
            (Action::HandOver, Some(release)) => {
                page.line(format!("Release {release} is handed over to Helm, with {left} not cleaned up."));
                page.line(format!("If Helm has exited, run: helm uninstall {release} -n {namespace}"));
            }
            (Action::Cancel, None) => {
                page.line(format!("The drain of namespace {namespace} is cancelled."));
                write_deletions(&self.deletions, page);
                page.section(format!("The namespace refuses DELETE until you run: kubectl delete teardown {teardown}"));
            }
            (Action::Cancel, Some(release)) => {
                page.line(format!("The drain of release {release} is cancelled."));
                write_deletions(&self.deletions, page);
                page.section(format!("To restore the release: helm rollback {release} REVISION -n {namespace}"));
            }
        }
    }
}
