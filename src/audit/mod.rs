//! `orderly audit` and `orderly suggest`. Their decisions are in `leaks`, which is pure.

mod families;
mod html;
mod leaks;
mod references;
mod report;
mod rules;
pub mod suggest;
mod survey;

use std::sync::Arc;

use serde_json::Value;

use self::leaks::Survey;
use self::references::References;
use self::report::{Audit, ReferenceRow};
use self::rules::Matched;
use crate::api::{Item, Meta, Resource, RestMapper};
use crate::cmdutil::located::ObjectId;
use crate::cmdutil::output::{Format, Output, print};
use crate::cmdutil::waiting::{StuckAfter, Waiting};
use crate::inventory::Discovery;
use crate::k8s::Cluster;
use crate::ownership::commands::rules::{Loaded, RuleArgs};
use crate::ownership::decide::{OwnershipAnnotations, State};
use crate::ownership::lookup::OwnerLookup;
use crate::util::text::{counted, shell_word};

const CONCURRENT_LOOKUPS: usize = 16;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub rules: RuleArgs,
    /// Look at the whole cluster. This is the default unless -n is given
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Also list, in text, every member of each family, the owned objects, and the ownerless ones that no rule matches
    #[arg(long)]
    all: bool,
    /// Exit with 5 if any of these is found. Separate several with commas
    #[arg(long, value_name = "FINDING", value_delimiter = ',')]
    fail_on: Vec<FailOn>,
    #[command(flatten)]
    stuck_after: StuckAfter,
    /// The form of the result
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "text")]
    output: AuditFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum AuditFormat {
    Text,
    Json,
    Yaml,
    Html,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    /// A deletion that is stuck
    Stuck,
    /// A likely leak, or an object for which a rule finds no owner
    Ownerless,
    /// An owner reference to an object that does not exist
    Dangling,
}

/// What `--fail-on` asked about was found.
#[derive(Debug, thiserror::Error)]
#[error("found {0}")]
pub struct Found(String);

/// `diagnose` gives the deletions that have not ended, with their causes. Those belong to the other feature.
pub async fn run(
    cluster: &Cluster,
    namespace: Option<&str>,
    args: Args,
    diagnose: impl AsyncFn(&Cluster, &RestMapper, Option<&str>, &[Item], StuckAfter) -> Vec<Waiting>,
) -> anyhow::Result<()> {
    let discovery = Discovery::start(cluster).await?;
    let (mapper, namespace) = (discovery.cached(), namespace.filter(|_| !args.all_namespaces));
    let rules = args.rules.load(cluster, mapper.clone()).await?;
    let mut audit = Audit {
        shows_all: args.all,
        are_rules_hidden: rules.is_partial,
        namespace: namespace.map(str::to_owned),
        ..Audit::default()
    };
    let (mut found, mut references, mut matched) = (Survey::default(), References::default(), Matched::new());
    let mut stuck = Vec::new();
    let visit = |resource: &Arc<Resource>, meta: Meta| {
        references.note(resource, &meta);
        audit.left_by_deleted_rules.extend(left_by_deleted_rule(&rules, resource, &meta));
        stuck.extend(args.stuck_after.covers(&meta).then(|| Item::new(resource.clone(), meta.clone(), Value::Null)));
        if !rules.rule_set.matching(&resource.kind, &meta).is_empty() {
            matched.entry(meta.namespace.clone()).or_default().push((resource.clone(), meta));
        }
    };
    let unlisted = survey::take(&mut found, cluster, &mapper, &rules, namespace, visit).await?;
    audit.unlisted = unlisted;

    let owners = OwnerLookup::new(cluster, &discovery, &rules.own_namespace);
    audit.dangling_references = references.dangling(&owners).await;
    audit.left_by_deleted_rules.sort_by(|a, b| a.object.cmp(&b.object));
    audit.note_families(found);
    audit.preview(&matched, &owners, &rules).await?;
    audit.summarize(&rules, &mapper);
    audit.stuck = diagnose(cluster, &mapper, namespace, &stuck, args.stuck_after).await;
    audit.stuck.retain(|deletion| deletion.stuck);

    match args.output {
        AuditFormat::Text => Output { format: Format::Text }.show(&audit),
        AuditFormat::Json => Output { format: Format::Json }.show(&audit),
        AuditFormat::Yaml => Output { format: Format::Yaml }.show(&audit),
        AuditFormat::Html => print(&html::page(&audit)),
    }?;
    let findings: Vec<String> = args.fail_on.iter().filter_map(|wanted| finding(&audit, *wanted)).collect();
    if findings.is_empty() { Ok(()) } else { Err(Found(findings.join(", ")).into()) }
}

fn left_by_deleted_rule(rules: &Loaded, resource: &Resource, meta: &Meta) -> Option<ReferenceRow> {
    let stored = OwnershipAnnotations::of(meta);
    let rule = stored.rule.as_ref().filter(|rule| !rules.is_partial && rules.rule_set.get(Some(rule)).is_none())?;
    let (owner, why) = (stored.attached(meta)?.owner.clone(), format!("orderly release --rule {}", shell_word(rule)));
    Some(ReferenceRow { object: ObjectId::new(resource, meta), owner, why })
}

fn finding(audit: &Audit, wanted: FailOn) -> Option<String> {
    let (count, what) = match wanted {
        FailOn::Stuck => (audit.stuck.len(), "stuck deletion"),
        FailOn::Dangling => (audit.dangling_references.len(), "dangling reference"),
        FailOn::Ownerless => {
            let mut judged: Vec<_> = audit.objects.iter().filter(|row| row.finding.state == State::Ownerless).collect();
            judged.dedup_by_key(|row| &row.object);
            (audit.leaks() + judged.len(), "ownerless object")
        }
    };
    (count > 0).then(|| counted(count, what))
}
