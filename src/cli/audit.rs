//! `orderly audit`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::args::Rules;
use super::check::{self, Loaded};
use super::explain::{HALTED, Judgement, explain};
use super::output::{Output, Page, Report, progress};
use super::scan::{Gap, Located, scan, write_gaps};
use crate::api::meta::{Meta, OwnerRef};
use crate::api::rule::Mode;
use crate::cluster::discovery::Discovery;
use crate::cluster::owners::Owners;
use crate::cluster::{Cluster, Result};
use crate::decide::catalog::{Catalog, Resource};
use crate::decide::ownership::judge::State;
use crate::decide::ownership::left_alone;
use crate::decide::ownership::marks::Marks;
use crate::decide::ownership::question::{Answer, Question};
use crate::decide::ownership::readiness::unserved_kinds;
use crate::decide::ownership::rulebook::Rulebook;
use crate::decide::text::counted;

const CONCURRENT_LOOKUPS: usize = 16;

/// The kinds that are most often generated and forgotten.
const OFTEN_LEAKED: [(&str, &str); 4] =
    [("", "Secret"), ("", "ConfigMap"), ("", "PersistentVolumeClaim"), ("batch", "Job")];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    rules: Rules,
    /// Look at the whole cluster. This is the default unless -n is given
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Also list, in text, the owned objects, and the ownerless ones that no rule matches
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Audit {
    rules: Vec<RuleSummary>,
    /// One for each object and each rule that judges it.
    objects: Vec<Row>,
    /// Secrets, ConfigMaps, claims and Jobs that have no owner, and that no rule judges.
    unmatched: Vec<Located>,
    dangling_references: Vec<ReferenceRow>,
    left_by_deleted_rules: Vec<ReferenceRow>,
    unlisted: Vec<Gap>,
    #[serde(skip)]
    shows_all: bool,
}

#[derive(Serialize)]
struct RuleSummary {
    name: String,
    mode: Option<Mode>,
    owned: usize,
    ownerless: usize,
    unknown: usize,
    /// How many objects it would link or track.
    adopt: usize,
    /// How many it would delete, now or when they fall due.
    delete: usize,
    note: Option<String>,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    object: Located,
    #[serde(flatten)]
    judgement: Judgement,
}

#[derive(Serialize)]
struct ReferenceRow {
    #[serde(flatten)]
    object: Located,
    owner: OwnerRef,
    why: String,
}

/// What the scan keeps.
#[derive(Default)]
struct Scanned {
    /// The namespace of each UID.
    homes: HashMap<String, String>,
    references: Vec<(Located, OwnerRef)>,
    /// By namespace.
    matched: BTreeMap<String, Vec<(Arc<Resource>, Meta)>>,
}

pub async fn run(cluster: &Cluster, namespace: Option<&str>, args: Args) -> anyhow::Result<()> {
    let rules = check::load(cluster, &args.rules.rules).await?;
    let discovery = Discovery::start(cluster).await?;
    let (catalog, own_namespace) = (discovery.cached(), args.rules.orderly_namespace.as_str());
    let (mut audit, mut scanned) = (Audit { shows_all: args.all, ..Audit::default() }, Scanned::default());
    let visit =
        |resource: &Arc<Resource>, meta| audit.note(&mut scanned, &rules.rulebook, resource, meta, own_namespace);
    let gaps = scan(cluster, &catalog, namespace.filter(|_| !args.all_namespaces), visit).await?;
    // With nothing seen at all, an empty report would pass for a clean cluster.
    if let Some(error) = gaps.iter().find_map(|gap| gap.error.clone()).filter(|_| scanned.homes.is_empty()) {
        return Err(error.into());
    }
    audit.unlisted = gaps;
    let owners = Owners::new(cluster, &discovery, own_namespace);
    audit.judge(&scanned, &owners, &rules, own_namespace).await?;
    audit.find_dangling(scanned, &owners).await;
    audit.summarize(&rules, &catalog);
    args.output.show(&audit)
}

fn is_stray(resource: &Resource, meta: &Meta, own_namespace: &str) -> bool {
    let kind = &resource.kind;
    let is_left_alone = left_alone::out_of_reach(kind, meta, own_namespace)
        .or(left_alone::kept(meta))
        .or(left_alone::managed_elsewhere(kind, meta));
    kind.is_any(&OFTEN_LEAKED) && meta.owner_references.is_empty() && is_left_alone.is_none()
}

impl Audit {
    fn note(
        &mut self,
        scanned: &mut Scanned,
        rulebook: &Rulebook,
        resource: &Arc<Resource>,
        meta: Meta,
        own_namespace: &str,
    ) {
        let located = || Located::new(resource, &meta);
        scanned.homes.insert(meta.uid.clone(), meta.namespace.clone());
        scanned.references.extend(
            meta.owner_references.iter().filter(|_| !meta.is_deleting()).map(|owner| (located(), owner.clone())),
        );
        let marks = Marks::of(&meta);
        if let Some((rule, owner)) =
            marks.rule.as_ref().filter(|rule| !rulebook.entries().contains_key(*rule)).zip(marks.attached(&meta))
        {
            let why = format!("orderly release --rule {}", crate::decide::text::shell_word(rule));
            self.left_by_deleted_rules.push(ReferenceRow { object: located(), owner: owner.clone(), why });
        }
        if !rulebook.matching(&resource.kind, &meta).is_empty() {
            scanned.matched.entry(meta.namespace.clone()).or_default().push((resource.clone(), meta));
        } else if is_stray(resource, &meta, own_namespace) {
            self.unmatched.push(located());
        }
    }

    async fn judge(&mut self, scanned: &Scanned, owners: &Owners, rules: &Loaded, own_namespace: &str) -> Result<()> {
        let bar = progress(scanned.matched.values().map(Vec::len).sum()).with_message("owners looked up");
        for objects in scanned.matched.values() {
            let session = owners.session();
            let explanations =
                stream::iter(objects).map(|(resource, meta)| explain(&session, rules, resource, meta, own_namespace));
            let explanations: Vec<_> =
                explanations.buffered(CONCURRENT_LOOKUPS).inspect(|_| bar.inc(1)).try_collect().await?;
            for (explanation, (resource, meta)) in explanations.into_iter().zip(objects) {
                let judgements: Vec<Judgement> = std::iter::once(explanation.verdict)
                    .chain(explanation.previews)
                    .filter(|given| given.rule.is_some())
                    .collect();
                if judgements.iter().all(|given| given.state == State::NotJudged)
                    && is_stray(resource, meta, own_namespace)
                {
                    self.unmatched.push(explanation.object.clone());
                }
                self.objects.extend(
                    judgements.into_iter().map(|judgement| Row { object: explanation.object.clone(), judgement }),
                );
            }
        }
        Ok(())
    }

    /// The scan is no snapshot, so each owner that it missed is looked for live.
    async fn find_dangling(&mut self, scanned: Scanned, owners: &Owners) {
        let mut suspects: HashMap<Question, Vec<(Located, OwnerRef)>> = HashMap::new();
        for (object, owner) in scanned.references {
            if !scanned.homes.get(&owner.uid).is_some_and(|home| home.is_empty() || *home == object.namespace) {
                suspects
                    .entry(Question::Exact { owner: owner.clone(), namespace: object.namespace.clone() })
                    .or_default()
                    .push((object, owner));
            }
        }
        let session = owners.session();
        let answers =
            stream::iter(suspects).map(async |(question, references)| (session.ask(&question).await, references));
        for (answer, references) in answers.buffer_unordered(CONCURRENT_LOOKUPS).collect::<Vec<_>>().await {
            let why = match answer {
                Answer::Absent => "no such owner exists where the reference points".to_owned(),
                Answer::Unknown(doubt) if doubt.not_installed => doubt.reason,
                Answer::Present(_) | Answer::Unknown(_) => continue,
            };
            self.dangling_references.extend(references.into_iter().map(|(object, owner)| ReferenceRow {
                object,
                owner,
                why: why.clone(),
            }));
        }
    }

    fn summarize(&mut self, rules: &Loaded, catalog: &Catalog) {
        self.objects.sort_by(|a, b| (a.judgement.state, &a.object).cmp(&(b.judgement.state, &b.object)));
        self.unmatched.sort();
        for rows in [&mut self.dangling_references, &mut self.left_by_deleted_rules] {
            rows.sort_by(|a, b| a.object.cmp(&b.object));
        }
        for (name, compiled) in rules.rulebook.entries() {
            let given: Vec<&Judgement> = self
                .objects
                .iter()
                .map(|row| &row.judgement)
                .filter(|given| given.rule.as_ref() == Some(name))
                .collect();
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
                    Ok(rule) => unserved_kinds(rule, catalog),
                },
            });
        }
    }
}

impl Report for Audit {
    fn write(&self, page: &mut Page) {
        if self.rules.is_empty() {
            page.line("No rules are installed. To try some: orderly audit --rules manifests/presets");
        }
        let summaries = self.rules.iter().map(|rule| {
            let [owned, ownerless, unknown, adopt, delete] =
                [rule.owned, rule.ownerless, rule.unknown, rule.adopt, rule.delete].map(|count| count.to_string());
            [
                rule.name.clone(),
                rule.mode.map_or_else(String::new, |mode| format!("{mode:?}")),
                owned,
                ownerless,
                unknown,
                adopt,
                delete,
                rule.note.clone().unwrap_or_default(),
            ]
        });
        page.table(["RULE", "MODE", "OWNED", "OWNERLESS", "UNKNOWN", "WOULD ADOPT", "WOULD DELETE", "NOTE"], summaries);
        page.gap();
        let notable = self
            .objects
            .iter()
            .filter(|row| self.shows_all || row.judgement.action != "none" || row.judgement.state <= State::Unknown);
        let rows = notable.map(|Row { object, judgement }| {
            [
                object.namespace.clone(),
                object.label(),
                judgement.rule.clone().unwrap_or_default(),
                judgement.action.to_owned(),
                judgement.why.clone(),
            ]
        });
        page.table(["NAMESPACE", "OBJECT", "RULE", "ACTION", "WHY"], rows);
        for (title, last, rows) in [
            ("Dangling references:", "WHY", &self.dangling_references),
            ("References left by deleted rules:", "TO UNDO", &self.left_by_deleted_rules),
        ] {
            if !rows.is_empty() {
                page.section(title);
                page.table(
                    ["NAMESPACE", "OBJECT", "OWNER", last],
                    rows.iter().map(|row| {
                        [row.object.namespace.clone(), row.object.label(), row.owner.to_string(), row.why.clone()]
                    }),
                );
            }
        }
        if !self.unmatched.is_empty() {
            let hint = if self.shows_all { ":" } else { " (list them with --all)." };
            page.section(format!(
                "Secrets, ConfigMaps, claims and Jobs with no owner and no rule: {}{hint}",
                counted(self.unmatched.len(), "object")
            ));
            page.table(
                ["NAMESPACE", "OBJECT"],
                self.unmatched
                    .iter()
                    .filter(|_| self.shows_all)
                    .map(|object| [object.namespace.clone(), object.label()]),
            );
        }
        write_gaps(&self.unlisted, page);
        page.section("Nothing was changed.");
    }
}
