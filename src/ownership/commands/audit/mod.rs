//! `orderly audit`.

mod report;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use self::report::{Audit, ReferenceRow, Row, RuleSummary};
use super::explain::{Explanation, Finding, HALTED, explain};
use super::rules::{Loaded, RuleArgs};
use super::scan::scan;
use crate::api::{Meta, OwnerRef, Resource, RestMapper};
use crate::cmdutil::located::ObjectId;
use crate::cmdutil::output::{Output, progress};
use crate::k8s::{Cluster, Discovery, Result};
use crate::ownership::decide::readiness::unserved_kinds;
use crate::ownership::decide::{OwnerQuery, OwnerState, OwnershipAnnotations, State, left_alone};
use crate::ownership::lookup::OwnerLookup;
use crate::util::text::shell_word;

const CONCURRENT_LOOKUPS: usize = 16;

/// The kinds that are most often generated and forgotten.
const OFTEN_LEAKED: [(&str, &str); 4] =
    [("", "Secret"), ("", "ConfigMap"), ("", "PersistentVolumeClaim"), ("batch", "Job")];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub rules: RuleArgs,
    /// Look at the whole cluster. This is the default unless -n is given
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Also list, in text, the owned objects, and the ownerless ones that no rule matches
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: Output,
}

/// What the scan keeps.
#[derive(Default)]
struct Scanned {
    /// The namespace of each UID.
    homes: HashMap<String, String>,
    references: Vec<(ObjectId, OwnerRef)>,
    /// By namespace.
    matched: BTreeMap<String, Vec<(Arc<Resource>, Meta)>>,
}

pub async fn run(cluster: &Cluster, namespace: Option<&str>, args: Args) -> anyhow::Result<()> {
    let discovery = Discovery::start(cluster).await?;
    let rules = args.rules.load(cluster, discovery.cached()).await?;
    let (mapper, own_namespace) = (discovery.cached(), args.rules.orderly_namespace.as_str());
    let (mut audit, mut scanned) = (Audit { shows_all: args.all, ..Audit::default() }, Scanned::default());
    let visit = |resource: &Arc<Resource>, meta| audit.note(&mut scanned, &rules, resource, meta);
    let unlisted = scan(cluster, &mapper, namespace.filter(|_| !args.all_namespaces), visit).await?;
    // With nothing seen at all, an empty report would pass for a clean cluster.
    if let Some(error) = unlisted.iter().find_map(|kind| kind.error.clone()).filter(|_| scanned.homes.is_empty()) {
        return Err(error.into());
    }
    audit.unlisted = unlisted;
    let owners = OwnerLookup::new(cluster, &discovery, own_namespace);
    audit.reconcile(&scanned, &owners, &rules).await?;
    let matched = scanned.matched.values().flatten().filter(|(_, meta)| !meta.owner_references.is_empty());
    let references =
        matched.map(|(resource, meta)| (ObjectId::new(resource, meta), meta.owner_references.len())).collect();
    audit.find_dangling(scanned, &owners).await;
    audit.correct_owned(references);
    audit.summarize(&rules, &mapper);
    args.output.show(&audit)
}

fn is_stray(resource: &Resource, meta: &Meta, own_namespace: &str) -> bool {
    let kind = &resource.kind;
    kind.is_any(&OFTEN_LEAKED) && meta.owner_references.is_empty() && !left_alone::applies(kind, meta, own_namespace)
}

impl Audit {
    fn note(&mut self, scanned: &mut Scanned, rules: &Loaded, resource: &Arc<Resource>, meta: Meta) {
        let Loaded { rule_set, own_namespace, .. } = rules;
        let object_id = || ObjectId::new(resource, &meta);
        scanned.homes.insert(meta.uid.clone(), meta.namespace.clone());
        let references = meta.owner_references.iter().filter(|_| !meta.is_deleting());
        scanned.references.extend(references.map(|owner| (object_id(), owner.clone())));
        let stored = OwnershipAnnotations::of(&meta);
        let deleted_rule = stored.rule.as_ref().filter(|rule| rule_set.get(Some(rule)).is_none());
        if let Some((rule, record)) = deleted_rule.zip(stored.attached(&meta)) {
            let why = format!("orderly release --rule {}", shell_word(rule));
            self.left_by_deleted_rules.push(ReferenceRow { object: object_id(), owner: record.owner.clone(), why });
        }
        if !rule_set.matching(&resource.kind, &meta).is_empty() {
            scanned.matched.entry(meta.namespace.clone()).or_default().push((resource.clone(), meta));
        } else if is_stray(resource, &meta, own_namespace) {
            self.unmatched.push(object_id());
        }
    }

    async fn reconcile(&mut self, scanned: &Scanned, owners: &OwnerLookup, rules: &Loaded) -> Result<()> {
        let bar = progress(scanned.matched.values().map(Vec::len).sum()).with_message("owners looked up");
        for objects in scanned.matched.values() {
            let batch = owners.batch();
            let explanations = stream::iter(objects).map(|(resource, meta)| explain(&batch, rules, resource, meta));
            let explanations: Vec<_> =
                explanations.buffered(CONCURRENT_LOOKUPS).inspect(|_| bar.inc(1)).try_collect().await?;
            for (explanation, (resource, meta)) in explanations.into_iter().zip(objects) {
                let Explanation { object, decision, previews, .. } = explanation;
                let findings = std::iter::once(decision).chain(previews);
                let findings: Vec<Finding> = findings.filter(|given| given.rule.is_some()).collect();
                let is_unmatched = findings.iter().all(|given| given.state == State::NotJudged);
                if is_unmatched && is_stray(resource, meta, &rules.own_namespace) {
                    self.unmatched.push(object.clone());
                }
                self.objects.extend(findings.into_iter().map(|finding| Row { object: object.clone(), finding }));
            }
        }
        Ok(())
    }

    /// The scan is no snapshot, so each owner that it missed is looked for live.
    async fn find_dangling(&mut self, scanned: Scanned, owners: &OwnerLookup) {
        let mut suspects: HashMap<OwnerQuery, Vec<(ObjectId, OwnerRef)>> = HashMap::new();
        for (object, owner) in scanned.references {
            if !scanned.homes.get(&owner.uid).is_some_and(|home| home.is_empty() || *home == object.namespace) {
                suspects.entry(OwnerQuery::exact(&owner, &object.namespace)).or_default().push((object, owner));
            }
        }
        let batch = owners.batch();
        let answers = stream::iter(suspects).map(async |(query, references)| (batch.ask(&query).await, references));
        for (answer, references) in answers.buffer_unordered(CONCURRENT_LOOKUPS).collect::<Vec<_>>().await {
            let why = match answer {
                OwnerState::Absent | OwnerState::Mismatch => {
                    "no such owner exists where the reference points".to_owned()
                }
                OwnerState::Unknown(failure) if failure.not_installed => failure.reason,
                OwnerState::Present(_) | OwnerState::Unknown(_) => continue,
            };
            let row = |(object, owner)| ReferenceRow { object, owner, why: why.clone() };
            self.dangling_references.extend(references.into_iter().map(row));
        }
    }

    /// An object is not owned if every one of its references dangles.
    fn correct_owned(&mut self, mut references: BTreeMap<ObjectId, usize>) {
        for row in &self.dangling_references {
            references.entry(row.object.clone()).and_modify(|left| *left -= 1);
        }
        for row in self.objects.iter_mut().filter(|row| references.get(&row.object) == Some(&0)) {
            row.finding.correct_owned(State::Ownerless, "its owner references dangle");
        }
    }

    fn summarize(&mut self, rules: &Loaded, mapper: &RestMapper) {
        self.objects.sort_by(|a, b| (a.finding.state, &a.object).cmp(&(b.finding.state, &b.object)));
        self.unmatched.sort();
        for rows in [&mut self.dangling_references, &mut self.left_by_deleted_rules] {
            rows.sort_by(|a, b| a.object.cmp(&b.object));
        }
        for (name, compiled) in rules.rule_set.entries() {
            let given: Vec<&Finding> =
                self.objects.iter().map(|row| &row.finding).filter(|given| given.rule.as_ref() == Some(name)).collect();
            let in_state = |state: State| given.iter().filter(|given| given.state == state).count();
            let doing = |actions: [&str; 2]| given.iter().filter(|given| actions.contains(&given.action)).count();
            self.rules.push(RuleSummary {
                name: name.clone(),
                mode: compiled.as_ref().ok().map(|rule| rule.mode),
                owned: in_state(State::Owned),
                ownerless: in_state(State::Ownerless),
                unknown: in_state(State::Unknown),
                adopt: doing(["link", "track"]),
                delete: doing(["schedule", "delete"]),
                note: match compiled {
                    Err(problems) => Some(format!("invalid: {problems}")),
                    Ok(_) if rules.halted.contains(name) => Some(HALTED.to_owned()),
                    Ok(rule) => unserved_kinds(rule, mapper),
                },
            });
        }
    }
}
