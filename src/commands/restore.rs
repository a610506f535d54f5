//! `orderly restore`.

use std::collections::HashSet;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde::Serialize;

use super::common::args::OwnNamespace;
use super::common::output::{Output, Page, Report, confirm, progress};
use super::common::target::ObjectName;
use crate::api::{GroupKind, PartialObjectMetadata, RestMapper, TypeRef};
use crate::inventory::Discovery;
use crate::k8s::kinds::SECRETS;
use crate::k8s::{Cluster, Error};
use crate::ownership::copies;
use crate::ownership::decide::saved::{self, Saved, copy_name};
use crate::util::duration;
use crate::util::text::{counted, quoted};

#[derive(clap::Args)]
pub struct Args {
    /// The object to put back. With neither this nor --rule, the copies are only listed
    #[arg(value_name = "TYPE/NAME", value_parser = ObjectName::parse)]
    object: Option<ObjectName>,
    /// Put back all that was saved under this rule, in every namespace unless -n is given
    #[arg(long, value_name = "NAME")]
    rule: Option<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    own: OwnNamespace,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Restore {
    objects: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    saved: Saved,
    /// None if it was only listed.
    result: Option<Outcome>,
    error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Outcome {
    Restored,
    Exists,
    Failed,
}

pub async fn run(cluster: &Cluster, namespace: Option<&str>, args: Args) -> anyhow::Result<()> {
    let own_namespace = &args.own.orderly_namespace;
    let copies = cluster.metas(&SECRETS, &copies::scope(own_namespace)).await;
    let copies = copies.with_context(|| format!("the copies are Secrets in namespace {own_namespace}"))?;
    let mapper = Discovery::start(cluster).await?.cached();
    let mut chosen: Vec<Saved> = copies.iter().filter_map(Saved::of).collect();
    let kind_of = |saved: &Saved| GroupKind::of(&saved.api_version, &saved.kind);
    chosen.retain(|saved| args.rule.as_ref().is_none_or(|rule| saved.rule == *rule));
    let mut place = namespace;
    if let Some(object) = &args.object {
        let resource = object.resource(&mapper)?;
        place = resource.namespaced.then(|| namespace.unwrap_or(cluster.default_namespace()));
        chosen.retain(|saved| kind_of(saved) == resource.kind && saved.name == object.name);
    }
    chosen.retain(|saved| place.is_none_or(|place| saved.namespace == place));
    // Namespaces come before what is in them, and the newest copy of a name before the others.
    chosen.sort_by_cached_key(|saved| {
        (saved.namespace.clone(), saved.kind.clone(), saved.name.clone(), std::cmp::Reverse(saved.at))
    });
    let only_lists = args.object.is_none() && args.rule.is_none();
    let mut seen = HashSet::new();
    chosen.retain(|saved| only_lists || seen.insert((saved.namespace.clone(), kind_of(saved), saved.name.clone())));
    let mut report =
        Restore { objects: chosen.into_iter().map(|saved| Row { saved, result: None, error: None }).collect() };
    if only_lists {
        return args.output.show(&report);
    }
    if report.objects.is_empty() {
        let what = args.object.as_ref().map(|object| format!(" of {}", quoted(&object.name))).unwrap_or_default();
        let rule = args.rule.as_ref().map(|rule| format!(" under rule {}", quoted(rule))).unwrap_or_default();
        let place = place.map(|place| format!(" in namespace {place}")).unwrap_or_default();
        bail!("no copy{what} is saved{rule}{place}. To list the copies: orderly restore");
    }
    if !args.yes {
        confirm(&report.preview(), false)?;
    }
    let bar = progress(report.objects.len());
    for row in &mut report.objects {
        let restored = restore(cluster, &mapper, own_namespace, &row.saved).await;
        row.result = Some(*restored.as_ref().unwrap_or(&Outcome::Failed));
        row.error = restored.err().map(|error| format!("{error:#}"));
        bar.inc(1);
    }
    drop(bar);
    args.output.show(&report)?;
    let failed = report.count(Outcome::Failed);
    ensure!(failed == 0, "{} could not be restored. No copy was removed", counted(failed, "object"));
    ensure!(args.object.is_none() || report.count(Outcome::Exists) == 0, "it exists, and is never overwritten");
    Ok(())
}

async fn restore(
    cluster: &Cluster,
    mapper: &RestMapper,
    own_namespace: &str,
    saved: &Saved,
) -> anyhow::Result<Outcome> {
    let Saved { api_version, kind, namespace, .. } = saved;
    let resource = mapper.resolve(&TypeRef::new(api_version, kind)).ok();
    let resource = resource.filter(|resource| resource.api_version() == *api_version);
    let resource = resource.with_context(|| format!("the cluster does not serve {kind} in {api_version}"))?;
    let copy = cluster.get::<Secret>(SECRETS.at(own_namespace, &copy_name(&saved.uid))).await?;
    let object = saved::unpack(saved, &copy.context("its copy has expired")?).context("its copy is damaged")?;
    let exists = |error: &Error| matches!(error, Error::Status(status) if status.reason == "AlreadyExists");
    match cluster.create::<PartialObjectMetadata>(resource, namespace, &object).await {
        Ok(_) => Ok(Outcome::Restored),
        Err(error) if exists(&error) => Ok(Outcome::Exists),
        Err(error) if error.is_not_found(namespace) => bail!("namespace {namespace} is gone; create it, and try again"),
        Err(error) => Err(error.into()),
    }
}

impl Restore {
    fn count(&self, outcome: Outcome) -> usize {
        self.objects.iter().filter(|row| row.result == Some(outcome)).count()
    }

    fn list(&self, page: &mut Page) {
        let now = Timestamp::now();
        let rows = self.objects.iter().map(|Row { saved, .. }| {
            let (age, end) = (duration::age(saved.at, now), saved.expires_at.strftime("%F %R UTC").to_string());
            [saved.namespace.clone(), format!("{}/{}", saved.kind, saved.name), saved.rule.clone(), age, end]
        });
        page.table(["NAMESPACE", "OBJECT", "RULE", "AGE", "EXPIRES"], rows);
    }

    fn preview(&self) -> Page {
        let mut page = Page::default();
        self.list(&mut page);
        page.section("These are created again, annotated orderly.dev/keep, unless they exist.");
        page.line("A Job comes back suspended. A Pod runs again.");
        page
    }
}

impl Report for Restore {
    fn write(&self, page: &mut Page) {
        if self.objects.is_empty() {
            page.line("No copies are saved. A rule saves them if it has collect.saveFor.");
        } else if self.objects.iter().all(|row| row.result.is_none()) {
            self.list(page);
            page.section("To put one back: orderly restore TYPE/NAME -n NAMESPACE. For all of a rule: orderly restore --rule NAME");
        } else {
            let rows = self.objects.iter().map(|Row { saved, result, error }| {
                let result = match result {
                    Some(Outcome::Restored) if saved.kind == "Job" => "restored, and suspended",
                    Some(Outcome::Restored) => "restored",
                    _ => error.as_deref().unwrap_or("exists, and was left as it is"),
                };
                [saved.namespace.clone(), format!("{}/{}", saved.kind, saved.name), result.to_owned()]
            });
            page.table(["NAMESPACE", "OBJECT", "RESULT"], rows);
        }
    }
}
