//! `orderly explain`, and the preview of one object that `audit` shares.

use std::sync::Arc;

use futures::future::join_all;
use jiff::Timestamp;
use serde::Serialize;

use super::lookup::Lookup;
use super::rules::{Loaded, RuleArgs};
use super::{dependents, history};
use crate::api::{Meta, Mode, Resource, Unlisted};
use crate::cmdutil::located::ObjectId;
use crate::cmdutil::output::{Output, Page, Report};
use crate::cmdutil::scan::write_unlisted;
use crate::cmdutil::target::ObjectName;
use crate::inventory::Discovery;
use crate::k8s::{Cluster, Result};
use crate::ownership::decide::{
    Action, Decision, Dependent, OwnerQuery, OwnershipAnnotations, Rule, RuleCaptures, State, evaluate, guard,
};
use crate::ownership::lookup::{LookupBatch, OwnerLookup};

pub const HALTED: &str = "the rule has reached maxPerHour, and deletes nothing until it is edited";

#[derive(clap::Args)]
pub struct Args {
    /// The object, as kubectl names it
    #[arg(value_name = "TYPE/NAME", value_parser = ObjectName::parse)]
    object: ObjectName,
    #[command(flatten)]
    pub rules: RuleArgs,
    /// Do not look for what would go with it, which takes a list of every kind
    #[arg(long)]
    no_dependents: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    #[serde(flatten)]
    pub object: ObjectId,
    #[serde(flatten)]
    pub decision: Finding,
    /// What each rule that only reports or enforces would do by itself.
    pub previews: Vec<Finding>,
    matching_rules: Vec<String>,
    lookups: Vec<Lookup>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Whole {
    #[serde(flatten)]
    explanation: Explanation,
    events: Vec<history::Entry>,
    /// None if they were not looked for.
    dependents: Option<Vec<dependents::Node>>,
    unlisted: Vec<Unlisted>,
}

#[derive(Clone, Serialize)]
pub struct Finding {
    pub rule: Option<String>,
    pub mode: Option<Mode>,
    pub state: State,
    /// `none`, `link`, `unlink`, `track`, `schedule` or `delete`.
    pub action: &'static str,
    pub why: String,
    pub due: Option<Timestamp>,
}

pub async fn run(cluster: &Cluster, namespace: Option<&str>, args: Args) -> anyhow::Result<()> {
    let discovery = Discovery::start(cluster).await?;
    let mapper = discovery.cached();
    let rules = args.rules.load(cluster, mapper.clone()).await?;
    let (resource, home) = (args.object.resource(&mapper)?, namespace.unwrap_or(cluster.default_namespace()));
    let events = history::of(cluster, &resource, home, &args.object.name).await;
    let item = args.object.require(cluster, &mapper, namespace).await.map_err(|error| match events.last() {
        Some(last) => {
            error.context(format!("{} ago, Orderly reported {}: {}. Now", last.age(), last.reason, last.message))
        }
        None => error,
    })?;
    rules.warn_if_partial();
    let owners = OwnerLookup::new(cluster, &discovery, &rules.own_namespace).skipping_forbidden(true);
    let batch = owners.batch();
    let mut explanation = explain(&batch, &rules, &item.resource, &item.meta).await?;
    let references = explanation.look_up_references(&batch, &item.meta).await;
    for lookup in &mut explanation.lookups {
        lookup.look_elsewhere(cluster, &mapper).await;
    }
    explanation.note_dangling(references);
    if rules.is_partial && explanation.decision.rule.is_none() {
        explanation.decision.go_by_annotations(&item.meta);
    }
    let mut whole = Whole { explanation, events, dependents: None, unlisted: Vec::new() };
    if !args.no_dependents && !resource.kind.is("", "Namespace") {
        match dependents::of(cluster, &mapper, &batch, &rules, &item).await {
            Ok((found, unlisted)) => (whole.dependents, whole.unlisted) = (Some(found), unlisted),
            Err(error) if error.is_forbidden() => {
                eprintln!("warning: you may list nothing, so its dependents are not shown");
            }
            Err(error) => return Err(error.into()),
        }
    }
    args.output.show(&whole)
}

/// What the reconciler would decide for the object. Nothing is written.
pub async fn explain(batch: &LookupBatch<'_>, rules: &Loaded, resource: &Resource, meta: &Meta) -> Result<Explanation> {
    let (matched, now) = (rules.rule_set.matching(&resource.kind, meta), Timestamp::now());
    let namespace = batch.namespace(&meta.namespace).await?;
    let mut dependent = Dependent::new(&resource.kind, meta, &matched, rules.env(namespace.as_deref()));
    let evaluation = batch.resolve(&mut dependent, |dependent| evaluate(dependent, now), |_| None).await;
    let foresee = async |decision: &Decision| {
        let mut finding = Finding::new(decision, meta);
        if let Some(why) = would_be_kept(batch, &dependent, &matched, decision).await {
            finding.spare(&why);
        }
        finding
    };
    let previews = join_all(evaluation.previews.iter().map(&foresee)).await;
    let lookups = dependent.answers.iter().map(|(query, answer)| Lookup::new(query.clone(), answer.clone()));
    let mut decision = foresee(&evaluation.decision).await;
    if decision.due.is_some() && decision.rule.as_ref().is_some_and(|rule| rules.halted.contains(rule)) {
        decision.spare(HALTED);
    }
    Ok(Explanation {
        object: ObjectId::new(resource, meta),
        decision,
        previews,
        matching_rules: dependent.matches.iter().map(|matched| matched.rule.name.to_string()).collect(),
        lookups: lookups.collect(),
    })
}

/// What would stop a deletion. The collector reads its guards and custom resources only once one is due.
async fn would_be_kept(
    batch: &LookupBatch<'_>,
    dependent: &Dependent<'_>,
    matched: &[RuleCaptures],
    decision: &Decision,
) -> Option<String> {
    let (due, rule) = (decision.due?, &decision.rule.as_ref()?.name);
    let object = match &decision.action {
        Action::Write(edit) => edit.applied_to(dependent.object),
        Action::Nothing if due > Timestamp::now() => dependent.object.clone(),
        _ => return None,
    };
    // No clock runs in `Report`, so such a rule is evaluated as if it acted.
    let as_acting = |matched: &RuleCaptures| {
        let is_previewed = matched.rule.name == *rule && !matched.rule.acts();
        let adopting = || Arc::new(Rule { mode: Mode::Adopt, ..Rule::clone(&matched.rule) });
        RuleCaptures { rule: if is_previewed { adopting() } else { matched.rule.clone() }, ..matched.clone() }
    };
    let matched: Vec<RuleCaptures> = matched.iter().map(as_acting).collect();
    let mut later = Dependent::new(dependent.kind, &object, &matched, dependent.env);
    later.answers.clone_from(&dependent.answers);
    let evaluation = batch.resolve(&mut later, |dependent| evaluate(dependent, due), |_| None).await;
    if evaluation.decision.action == Action::Delete {
        return None;
    }
    let mut answers = later.answers[dependent.answers.len()..].iter();
    answers.find_map(|(query, answer)| Some(format!("it is kept {}", guard::need(query, answer.found()?))))
}

impl Finding {
    fn new(decision: &Decision, object: &Meta) -> Self {
        let action = match &decision.action {
            Action::Delete => "delete",
            Action::Write(edit) if edit.link.is_some() => "link",
            Action::Write(edit) if edit.unlink.is_some() => "unlink",
            Action::Write(edit) if edit.adopts(object) => "track",
            _ if decision.due.is_some() => "schedule",
            _ => "none",
        };
        let (rule, mode) = decision.rule.as_ref().map(|rule| (rule.name.to_string(), rule.mode)).unzip();
        let due = decision.due.filter(|_| mode != Some(Mode::Report));
        Self { rule, mode, state: decision.state, action, why: decision.why.clone(), due }
    }

    /// Overrides `Owned`, which the reconciler reports for any owner reference without looking the owner up.
    pub fn correct_owned(&mut self, state: State, why: &str) {
        if self.state == State::Owned {
            (self.state, self.why) = (state, why.to_owned());
        }
    }

    /// For a caller who may not read the rules: what Orderly last wrote on the object.
    fn go_by_annotations(&mut self, object: &Meta) {
        let stored = OwnershipAnnotations::of(object);
        let Some(tracking) = stored.tracking.filter(|_| self.state == State::NotJudged) else {
            if self.state == State::NotJudged {
                "no rule that you can read applies".clone_into(&mut self.why);
            }
            return;
        };
        let rule = stored.rule.unwrap_or_default();
        (self.state, self.why) = match tracking.absent_since {
            Some(since) => {
                (State::Ownerless, format!("rule {rule} has found no owner since {}", since.strftime("%F %T UTC")))
            }
            None => (State::Unknown, format!("rule {rule} tracks it, and has not scheduled its deletion")),
        };
        self.rule = Some(rule);
    }

    fn spare(&mut self, why: &str) {
        (self.action, self.why) = ("none", format!("{}; but {why}", self.why));
    }

    fn write(&self, page: &mut Page) {
        let mode = self.mode.map(|mode| format!(" ({mode:?})")).unwrap_or_default();
        let rule = self.rule.as_ref().map_or("none acts on it".to_owned(), |rule| format!("{rule}{mode}"));
        let caveat = if self.mode == Some(Mode::Report) { "; it changes nothing, but would find:" } else { "" };
        page.section(format!("Rule:     {rule}{caveat}"));
        page.line(format!("Verdict:  {}", self.why));
        if let Some(due) = self.due {
            page.line(format!("Due:      {}", due.strftime("%F %T UTC")));
        }
        if self.action != "none" {
            page.line(format!("Action:   {}", self.action));
        }
    }
}

impl Explanation {
    /// Adds a lookup for each owner reference, and says how many.
    async fn look_up_references(&mut self, batch: &LookupBatch<'_>, object: &Meta) -> usize {
        for owner in &object.owner_references {
            let query = OwnerQuery::exact(owner, &object.namespace);
            let answer = batch.ask(&query).await;
            self.lookups.push(Lookup::new(query, answer));
        }
        object.owner_references.len()
    }

    /// `references` is how many of the last lookups are those of the owner references.
    fn note_dangling(&mut self, references: usize) {
        let lookups = &self.lookups[self.lookups.len() - references..];
        let dangling: Option<Vec<(State, String)>> = lookups.iter().map(Lookup::dangling).collect();
        let Some((state, why)) = dangling.into_iter().flatten().max() else { return };
        for finding in self.previews.iter_mut().chain([&mut self.decision]) {
            finding.correct_owned(state, &why);
        }
    }
}

impl Report for Explanation {
    fn write(&self, page: &mut Page) {
        let namespace = &self.object.namespace;
        let place = if namespace.is_empty() { "" } else { &format!(" in namespace {namespace}") };
        page.line(format!("{}{place}", self.object.label()));
        if self.decision.rule.is_some() || self.previews.is_empty() {
            self.decision.write(page);
        }
        for preview in &self.previews {
            preview.write(page);
        }
        if self.matching_rules.len() > 1 {
            page.section(format!("Matching rules, in order of precedence: {}", self.matching_rules.join(", ")));
        }
        page.kind();
        page.table(["LOOKED FOR", "ANSWER", "DETAIL"], self.lookups.iter().map(Lookup::row));
    }
}

impl Report for Whole {
    fn write(&self, page: &mut Page) {
        self.explanation.write(page);
        history::write(&self.events, page);
        let object = &self.explanation.object;
        match &self.dependents {
            Some(found) if found.is_empty() => page.section("No object was found that would go with it."),
            Some(found) => {
                page.section("If it is deleted:");
                page.line(object.label());
                dependents::write(found, &object.namespace, "", page);
            }
            None if object.kind == "Namespace" => {
                page.section(format!(
                    "All that is in it would go with it. For the order: orderly plan {}",
                    object.name
                ));
            }
            None => {}
        }
        write_unlisted(&self.unlisted, page);
    }
}
