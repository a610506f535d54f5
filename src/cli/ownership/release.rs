//! `orderly release`.

use std::sync::Arc;

use anyhow::ensure;
use futures::{StreamExt, stream};
use serde::Serialize;

use super::scan::{Gap, scan, write_gaps};
use crate::api::meta::{Meta, OwnerRef};
use crate::cli::located::Located;
use crate::cli::output::{Output, Page, Report, progress};
use crate::cluster::discovery::Discovery;
use crate::cluster::write::until_uncontested;
use crate::cluster::{Cluster, Result};
use crate::decide::ownership::marks::{Edit, Marks};
use crate::decide::resource::Resource;
use crate::decide::text::counted;

const CONCURRENT_WRITES: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// The rule whose references and bookkeeping are removed
    #[arg(long, value_name = "NAME")]
    rule: String,
    /// Look at the whole cluster. This is the default unless -n is given
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only list what would be released
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Release {
    rule: String,
    dry_run: bool,
    objects: Vec<Row>,
    unlisted: Vec<Gap>,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    object: Located,
    /// None if it was tracked.
    owner: Option<OwnerRef>,
    error: Option<String>,
}

pub async fn run(cluster: &Cluster, namespace: Option<&str>, args: Args) -> anyhow::Result<()> {
    let rule = args.rule.as_str();
    let is_active = cluster
        .rules()
        .await?
        .iter()
        .any(|found| found["metadata"]["name"] == rule && found["spec"]["mode"] != "Report");
    ensure!(
        !is_active,
        "rule {rule} is in force and would adopt its objects again; delete it, or set its mode to Report"
    );
    let catalog = Discovery::start(cluster).await?.cached();
    let mut held: Vec<(Arc<Resource>, Meta)> = Vec::new();
    let visit =
        |resource: &Arc<Resource>, meta: Meta| held.extend(is_held(&meta, rule).then(|| (resource.clone(), meta)));
    let unlisted = scan(cluster, &catalog, namespace.filter(|_| !args.all_namespaces), visit).await?;

    let bar = progress(held.len());
    let rows = stream::iter(&held).map(async |(resource, meta)| {
        let result = if args.dry_run { Ok(()) } else { release(cluster, resource, meta, rule).await };
        bar.inc(1);
        (
            result,
            Row { object: Located::new(resource, meta), owner: Marks::of(meta).attached(meta).cloned(), error: None },
        )
    });
    let rows: Vec<_> = rows.buffered(CONCURRENT_WRITES).collect().await;
    drop(bar);
    let gap = unlisted.iter().find_map(|gap| gap.error.clone());
    let failure = rows.iter().find_map(|(result, _)| result.clone().err()).or(gap);
    let mut objects: Vec<Row> = rows
        .into_iter()
        .map(|(result, row)| Row { error: result.err().map(|error| error.to_string()), ..row })
        .collect();
    objects.sort_by(|a, b| a.object.cmp(&b.object));
    args.output.show(&Release { rule: rule.to_owned(), dry_run: args.dry_run, objects, unlisted })?;
    failure.map_or(Ok(()), |error| Err(anyhow::Error::from(error).context("the release is not complete")))
}

/// An orphan keeps its mark, which is what protects it from every rule.
fn is_held(object: &Meta, rule: &str) -> bool {
    let marks = Marks::of(object);
    marks.rule.as_deref() == Some(rule) && (marks.reference.is_none() || marks.attached(object).is_some())
}

async fn release(cluster: &Cluster, resource: &Resource, scanned: &Meta, rule: &str) -> Result<()> {
    until_uncontested(async |is_first| {
        let at = resource.at(&scanned.namespace, &scanned.name);
        let found = if is_first { Some(scanned.clone()) } else { cluster.meta(at).await? };
        let Some(object) = found.filter(|object| is_held(object, rule)) else { return Ok(()) };
        cluster.patch(resource, &object, &Edit::forget(&object).patch(&object)).await.map(drop)
    })
    .await
}

impl Report for Release {
    fn write(&self, page: &mut Page) {
        let done = if self.dry_run { "would be released" } else { "released" };
        let rows = self.objects.iter().map(|row| {
            let owner = row.owner.as_ref().map_or("(tracked)".to_owned(), ToString::to_string);
            [row.object.namespace.clone(), row.object.label(), owner, row.error.clone().unwrap_or(done.to_owned())]
        });
        page.table(["NAMESPACE", "OBJECT", "OWNER", "RESULT"], rows);
        write_gaps(&self.unlisted, page);
        page.section(format!(
            "{} {done} from rule {}.",
            counted(self.objects.iter().filter(|row| row.error.is_none()).count(), "object"),
            self.rule
        ));
    }
}
