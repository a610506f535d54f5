//! `orderly release`.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::ensure;
use futures::{StreamExt, stream};
use serde::Serialize;

use crate::api::{Meta, Mode, OwnerRef, Resource, Unlisted, keys};
use crate::cmdutil::located::ObjectId;
use crate::cmdutil::output::{Output, Page, Report, progress};
use crate::cmdutil::scan::{scan, write_unlisted};
use crate::inventory::{Discovery, Scope};
use crate::k8s::Error;
use crate::k8s::kinds::{NAMESPACES, RULES};
use crate::k8s::write::retry_on_conflict;
use crate::k8s::{Cluster, Result};
use crate::ownership::decide::{Dependent, Edit, Environment, OwnershipAnnotations, RuleSet, reference};
use crate::util::text::counted;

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
    unlisted: Vec<Unlisted>,
    /// How many references may be the deleted rule's, but have lost the annotation that would say so.
    unattributed: usize,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    object: ObjectId,
    /// None if it was tracked.
    owner: Option<OwnerRef>,
    error: Option<String>,
}

pub async fn run(cluster: &Cluster, namespace: Option<&str>, args: Args) -> anyhow::Result<()> {
    let rule = args.rule.as_str();
    let rules = RuleSet::new(cluster.all_of(&RULES).await?.iter().map(RuleSet::entry).collect());
    ensure!(
        rules.get(Some(rule)).is_none_or(|found| found.mode == Mode::Report),
        "rule {rule} is in force and would adopt its objects again; delete it, or set its mode to Report"
    );
    let mapper = Discovery::start(cluster).await?.cached();
    let namespace = namespace.filter(|_| !args.all_namespaces);
    let selects = rules.get(Some(rule)).is_some_and(|found| !found.matcher.namespace_selector.is_empty());
    let namespaces = match namespace {
        _ if !selects => Vec::new(),
        Some(name) => cluster.meta(NAMESPACES.named(name)).await?.into_iter().collect(),
        None => cluster.metas(&NAMESPACES, &Scope::all()).await?,
    };
    let namespaces = namespaces.into_iter().map(|found| (found.name.clone(), found)).collect();
    let releasing = Releasing { rule, env: Environment::new(keys::DEFAULT_NAMESPACE, &rules, &mapper), namespaces };
    let (mut held, mut unattributed) = (Vec::new(), 0);
    let visit = |resource: &Arc<Resource>, meta: Meta| match releasing.edit(resource, &meta) {
        Some(edit) => held.push((resource.clone(), meta, edit)),
        None => unattributed += usize::from(is_unattributed(&meta)),
    };
    let unlisted = scan(cluster, &mapper, namespace, visit).await?;

    let bar = progress(held.len());
    let rows = stream::iter(&held).map(async |(resource, meta, edit)| {
        let result = if args.dry_run { Ok(()) } else { releasing.release(cluster, resource, meta).await };
        bar.inc(1);
        let owner = meta.owner_references.iter().find(|owner| Some(&owner.uid) == edit.unlink.as_ref());
        (result, Row { object: ObjectId::new(resource, meta), owner: owner.cloned(), error: None })
    });
    let rows: Vec<_> = rows.buffered(CONCURRENT_WRITES).collect().await;
    drop(bar);
    let kind = unlisted.iter().map(|kind| kind.error.clone()).find(|error| !matches!(error, Error::Undiscovered(_)));
    let failure = rows.iter().find_map(|(result, _)| result.clone().err()).or(kind);
    let rows = rows.into_iter().map(|(result, row)| Row { error: result.err().map(|error| error.to_string()), ..row });
    let mut objects: Vec<Row> = rows.collect();
    objects.sort_by(|a, b| a.object.cmp(&b.object));
    let unattributed = if rules.get(Some(rule)).is_some() { 0 } else { unattributed };
    args.output.show(&Release { rule: rule.to_owned(), dry_run: args.dry_run, objects, unlisted, unattributed })?;
    failure.map_or(Ok(()), |error| Err(anyhow::Error::from(error).context("the release is not complete")))
}

/// It has Orderly's reference, but not the annotation that says which rule set it.
fn is_unattributed(object: &Meta) -> bool {
    let stored = OwnershipAnnotations::of(object);
    stored.rule.is_none() && stored.attached(object).is_some()
}

struct Releasing<'a> {
    rule: &'a str,
    env: Environment<'a>,
    /// By name. Read only if the rule selects namespaces.
    namespaces: HashMap<String, Meta>,
}

impl Releasing<'_> {
    fn edit(&self, resource: &Resource, object: &Meta) -> Option<Edit> {
        let env = Environment { namespace: self.namespaces.get(&object.namespace), ..self.env };
        let matched = env.rules.matching(&resource.kind, object);
        reference::disown(&Dependent::new(&resource.kind, object, &matched, env), self.rule)
    }

    async fn release(&self, cluster: &Cluster, resource: &Resource, scanned: &Meta) -> Result<()> {
        retry_on_conflict(async |is_first| {
            let at = resource.at(&scanned.namespace, &scanned.name);
            let found = if is_first { Some(scanned.clone()) } else { cluster.meta(at).await? };
            let Some((edit, object)) = found.and_then(|object| Some((self.edit(resource, &object)?, object))) else {
                return Ok(());
            };
            cluster.patch(resource, &object, &edit.patch(&object)).await.map(drop)
        })
        .await
    }
}

impl Report for Release {
    fn write(&self, page: &mut Page) {
        let done = if self.dry_run { "would be released" } else { "released" };
        let rows = self.objects.iter().map(|row| {
            let owner = row.owner.as_ref().map_or("(tracked)".to_owned(), ToString::to_string);
            [row.object.namespace.clone(), row.object.label(), owner, row.error.clone().unwrap_or(done.to_owned())]
        });
        page.table(["NAMESPACE", "OBJECT", "OWNER", "RESULT"], rows);
        write_unlisted(&self.unlisted, page);
        if self.unattributed > 0 {
            page.section(format!(
                "{} kept a reference of Orderly's but lost its annotations, so its rule is unknown. \
                 To include those of {}, apply the rule again with mode: Report, and repeat this.",
                counted(self.unattributed, "object"),
                self.rule
            ));
        }
        let released = self.objects.iter().filter(|row| row.error.is_none()).count();
        page.section(format!("{} {done} from rule {}.", counted(released, "object"), self.rule));
    }
}
