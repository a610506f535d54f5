//! What the rules make of the objects that they match.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use serde::Serialize;

use super::CONCURRENT_LOOKUPS;
use super::leaks::survey::{OFTEN_LEAKED, is_unmanaged};
use super::references::ReferenceRow;
use crate::api::{Meta, Mode, Resource};
use crate::commands::common::finding::{Finding, Findings, HALTED, Step};
use crate::commands::common::located::ObjectId;
use crate::commands::common::output::progress;
use crate::commands::common::preview::Preview;
use crate::k8s::Result;
use crate::ownership::decide::readiness::unserved_kinds;
use crate::ownership::decide::{Compiled, State};
use crate::ownership::lookup::OwnerLookup;

/// By namespace.
pub type Matched = BTreeMap<String, Vec<(Arc<Resource>, Meta)>>;

#[derive(Serialize)]
pub struct RuleSummary {
    pub name: String,
    pub mode: Option<Mode>,
    pub owned: usize,
    pub ownerless: usize,
    pub unknown: usize,
    /// How many objects it would link or track.
    pub adopt: usize,
    /// How many it would delete, now or when they fall due.
    pub delete: usize,
    pub note: Option<String>,
}

#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub object: ObjectId,
    #[serde(flatten)]
    pub finding: Finding,
}

impl RuleSummary {
    pub const COLUMNS: [&str; 8] =
        ["RULE", "MODE", "OWNED", "OWNERLESS", "UNKNOWN", "WOULD ADOPT", "WOULD DELETE", "NOTE"];

    pub fn new(name: &str, compiled: &Compiled, rows: &[Row], preview: &Preview) -> Self {
        let findings = rows.iter().map(|row| &row.finding).filter(|given| given.rule.as_deref() == Some(name));
        let findings: Vec<&Finding> = findings.collect();
        let in_state = |state: State| findings.iter().filter(|given| given.state == state).count();
        let doing = |steps: [Step; 2]| findings.iter().filter(|given| steps.contains(&given.action)).count();
        Self {
            name: name.to_owned(),
            mode: compiled.as_ref().ok().map(|rule| rule.mode),
            owned: in_state(State::Owned),
            ownerless: in_state(State::Ownerless),
            unknown: in_state(State::Unknown),
            adopt: doing([Step::Link, Step::Track]),
            delete: doing([Step::Schedule, Step::Delete]),
            note: match compiled {
                Err(problems) => Some(format!("invalid: {problems}")),
                Ok(_) if preview.halted.contains(name) => Some(HALTED.to_owned()),
                Ok(rule) => unserved_kinds(rule, &preview.mapper),
            },
        }
    }

    pub fn cells(&self) -> [String; 8] {
        let [owned, ownerless, unknown, adopt, delete] =
            [self.owned, self.ownerless, self.unknown, self.adopt, self.delete].map(|count| count.to_string());
        let mode = self.mode.map_or_else(String::new, |mode| format!("{mode:?}"));
        [self.name.clone(), mode, owned, ownerless, unknown, adopt, delete, self.note.clone().unwrap_or_default()]
    }
}

impl Row {
    pub const COLUMNS: [&str; 5] = ["NAMESPACE", "OBJECT", "RULE", "ACTION", "WHY"];

    pub fn is_notable(&self) -> bool {
        self.finding.action != Step::None || self.finding.state <= State::Unknown
    }

    pub fn cells(&self) -> [String; 5] {
        let Self { object, finding } = self;
        let rule = finding.rule.clone().unwrap_or_default();
        [object.namespace.clone(), object.label(), rule, finding.action.word(), finding.why.clone()]
    }
}

/// Also gives the objects that may be leaks, because no rule can name an owner for them.
pub async fn judge(
    matched: &Matched,
    dangling: &[ReferenceRow],
    preview: &Preview,
    owners: &OwnerLookup,
) -> Result<(Vec<Row>, Vec<ObjectId>)> {
    let bar = progress(matched.values().map(Vec::len).sum()).with_message("owners looked up");
    let (mut rows, mut unmatched) = (Vec::new(), Vec::new());
    let mut dangles: BTreeMap<&ObjectId, usize> = BTreeMap::new();
    for row in dangling {
        *dangles.entry(&row.object).or_default() += 1;
    }
    for (namespace, objects) in matched {
        let batch = owners.batch();
        let namespace = batch.namespace(namespace).await?;
        let env = preview.env(namespace.as_deref());
        let all = stream::iter(objects).map(async |(resource, meta)| {
            Findings::of(&mut env.dependent(&resource.kind, meta), preview, &batch).await
        });
        let all: Vec<Findings> = all.buffered(CONCURRENT_LOOKUPS).inspect(|_| bar.inc(1)).collect().await;
        for (mut findings, (resource, meta)) in all.into_iter().zip(objects) {
            let object = ObjectId::new(resource, meta);
            if dangles.get(&object) == Some(&meta.owner_references.len()) {
                findings.correct_owned(State::Ownerless, "its owner references dangle");
            }
            let findings = std::iter::once(findings.decision).chain(findings.previews);
            let findings: Vec<Finding> = findings.filter(|given| given.rule.is_some()).collect();
            let may_leak = resource.kind.is_any(&OFTEN_LEAKED) && is_unmanaged(resource, meta, &preview.own_namespace);
            if may_leak && findings.iter().all(|given| given.state == State::NotJudged) {
                unmatched.push(object.clone());
            }
            rows.extend(findings.into_iter().map(|finding| Row { object: object.clone(), finding }));
        }
    }
    rows.sort_by(|a, b| (a.finding.state, &a.object).cmp(&(b.finding.state, &b.object)));
    Ok((rows, unmatched))
}
