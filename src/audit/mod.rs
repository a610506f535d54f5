//! `orderly audit` and `orderly suggest`. Their decisions are in `leaks`, which is pure.

mod families;
mod html;
pub mod leaks;
mod references;
mod report;
mod rules;
pub mod suggest;
mod survey;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use self::families::FamilyRow;
use self::leaks::Survey;
use self::leaks::survey::OFTEN_LEAKED;
use self::references::{ReferenceRow, References};
use self::report::Audit;
use self::rules::{Matched, RuleSummary};
use crate::api::{Item, Resource};
use crate::commands::common::args::{AllNamespaces, RuleArgs};
use crate::commands::common::located::ObjectId;
use crate::commands::common::output::{Format, Found, Output, print};
use crate::commands::common::preview::Preview;
use crate::commands::common::waiting::StuckAfter;
use crate::commands::status;
use crate::k8s::Cluster;
use crate::ownership::decide::{Dependent, State};
use crate::util::text::counted;

const CONCURRENT_LOOKUPS: usize = 16;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub rules: RuleArgs,
    #[command(flatten)]
    all_namespaces: AllNamespaces,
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

pub async fn run(cluster: &Cluster, namespace: Option<&str>, args: Args) -> anyhow::Result<()> {
    let (preview, namespace) = (Preview::open(cluster, args.rules).await?, args.all_namespaces.or(namespace));
    let (mut found, mut references, mut matched) = (Survey::default(), References::default(), Matched::new());
    let (mut deleting, mut left_by_deleted_rules) = (Vec::new(), Vec::new());
    let visit = |resource: &Arc<Resource>, dependent: &Dependent<'_>| {
        let meta = dependent.object;
        references.note(resource, meta);
        left_by_deleted_rules
            .extend(ReferenceRow::of_deleted_rule(resource, dependent).filter(|_| !preview.is_partial));
        deleting.extend(args.stuck_after.covers(meta).then(|| Item::new(resource.clone(), meta.clone(), Value::Null)));
        // Not `dependent.matches`: a caller who may not list namespaces may still get this one.
        if !preview.rules.matching(&resource.kind, meta).is_empty() {
            matched.entry(meta.namespace.clone()).or_default().push((resource.clone(), meta.clone()));
        }
    };
    let unlisted = survey::take(&mut found, &preview, namespace, visit).await?;
    left_by_deleted_rules.sort_by(|a, b| a.object.cmp(&b.object));

    let (leaking, sound): (Vec<_>, Vec<_>) =
        leaks::families(&found).into_iter().partition(|family| !family.leaked.is_empty());
    let families = leaking.iter().map(|family| FamilyRow::new(family, namespace)).collect();
    let (families_without_leaks, scanned) = (sound.len(), found.objects.len());
    let ownerless =
        found.objects.into_iter().filter(|it| it.ownerless.is_some() && it.resource.kind.is_any(&OFTEN_LEAKED));
    let mut unmatched: BTreeSet<_> =
        ownerless.map(|it| ObjectId::named(&it.resource, &it.namespace, &it.name)).collect();

    let owners = preview.owners();
    let dangling_references = references.dangling(&owners).await;
    let (objects, not_judged) = rules::judge(&matched, &dangling_references, &preview, &owners).await?;
    unmatched.extend(not_judged);
    let rules = preview.rules.entries().iter().map(|(name, rule)| RuleSummary::new(name, rule, &objects, &preview));
    let mut stuck = status::all::deletions(cluster, &preview.mapper, namespace, &deleting, args.stuck_after).await;
    stuck.retain(|deletion| deletion.stuck);
    let audit = Audit {
        namespace: namespace.map(str::to_owned),
        scanned,
        families,
        families_without_leaks,
        stuck,
        rules: rules.collect(),
        objects,
        unmatched,
        dangling_references,
        left_by_deleted_rules,
        unlisted,
        shows_all: args.all,
        are_rules_hidden: preview.is_partial,
    };

    match args.output {
        AuditFormat::Text => Output { format: Format::Text }.show(&audit),
        AuditFormat::Json => Output { format: Format::Json }.show(&audit),
        AuditFormat::Yaml => Output { format: Format::Yaml }.show(&audit),
        AuditFormat::Html => print(&html::page(&audit)),
    }?;
    let findings: Vec<String> = args.fail_on.iter().filter_map(|wanted| finding(&audit, *wanted)).collect();
    if findings.is_empty() { Ok(()) } else { Err(Found(findings.join(", ")).into()) }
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
