//! `orderly release`, which removes Orderly's references and annotations from the objects of one rule.

use std::sync::Arc;

use anyhow::ensure;
use futures::{StreamExt, stream};
use serde::Serialize;

use super::common::args::AllNamespaces;
use super::common::located::ObjectId;
use super::common::output::{Output, Page, Report, progress};
use super::common::preview::namespaces;
use super::common::scan::{scan, write_unlisted};
use super::unlink::edit_scanned;
use crate::api::{Meta, Mode, OwnerRef, Resource, Unlisted, keys};
use crate::inventory::Discovery;
use crate::k8s::kinds::RULES;
use crate::k8s::{Cluster, Error};
use crate::ownership::decide::{Environment, OwnershipAnnotations, RuleSet, reference};
use crate::util::text::counted;

const CONCURRENT_WRITES: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// The rule whose references and bookkeeping are removed
    #[arg(long, value_name = "NAME")]
    rule: String,
    #[command(flatten)]
    all_namespaces: AllNamespaces,
    /// Only list what would be released
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Disowned {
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
    let namespace = args.all_namespaces.or(namespace);
    let namespaces = namespaces(cluster, rules.get(Some(rule)).into_iter(), namespace).await?;
    let env = Environment::new(keys::DEFAULT_NAMESPACE, &rules, &mapper);
    let unlink = |resource: &Resource, object: &Meta| {
        let env = Environment { namespace: namespaces.get(&object.namespace), ..env };
        reference::unlink(&env.dependent(&resource.kind, object), rule)
    };
    let (mut found, mut unattributed) = (Vec::new(), 0);
    let visit = |resource: &Arc<Resource>, meta: Meta| match unlink(resource, &meta) {
        Some(edit) => found.push((resource.clone(), meta, edit)),
        None => unattributed += usize::from(is_unattributed(&meta)),
    };
    let unlisted = scan(cluster, &mapper, namespace, visit).await?;

    let bar = progress(found.len());
    let rows = stream::iter(&found).map(async |(resource, meta, edit)| {
        let write = edit_scanned(cluster, resource, meta, |object| unlink(resource, object));
        let error = if args.dry_run { None } else { write.await.err() };
        bar.inc(1);
        let owner = meta.owner_references.iter().find(|owner| Some(&owner.uid) == edit.unlink.as_ref()).cloned();
        (Row { object: ObjectId::new(resource, meta), owner, error: error.as_ref().map(Error::to_string) }, error)
    });
    let (mut objects, errors): (Vec<Row>, Vec<_>) = rows.buffered(CONCURRENT_WRITES).unzip().await;
    drop(bar);
    let kind = unlisted.iter().map(|kind| kind.error.clone()).find(|error| !matches!(error, Error::Undiscovered(_)));
    let failure = errors.into_iter().flatten().next().or(kind);
    objects.sort_by(|a, b| a.object.cmp(&b.object));
    let unattributed = if rules.get(Some(rule)).is_some() { 0 } else { unattributed };
    args.output.show(&Disowned { rule: rule.to_owned(), dry_run: args.dry_run, objects, unlisted, unattributed })?;
    failure.map_or(Ok(()), |error| Err(anyhow::Error::from(error).context("the release is not complete")))
}

/// It has Orderly's reference, but not the annotation that says which rule set it.
fn is_unattributed(object: &Meta) -> bool {
    let stored = OwnershipAnnotations::of(object);
    stored.rule.is_none() && stored.attached(object).is_some()
}

impl Report for Disowned {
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
        let count = self.objects.iter().filter(|row| row.error.is_none()).count();
        page.section(format!("{} {done} from rule {}.", counted(count, "object"), self.rule));
    }
}
