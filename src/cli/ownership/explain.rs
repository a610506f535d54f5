//! `orderly explain`, and the preview of one object that `audit` shares.

use std::sync::Arc;

use futures::future::join_all;
use jiff::Timestamp;
use serde::Serialize;

use super::lookup::Lookup;
use super::rules::{Loaded, Rules};
use crate::api::meta::Meta;
use crate::api::rule::Mode;
use crate::cli::located::Located;
use crate::cli::output::{Output, Page, Report};
use crate::cli::target::ObjectName;
use crate::cluster::discovery::Discovery;
use crate::cluster::owners::{Owners, Session};
use crate::cluster::{Cluster, Result};
use crate::decide::ownership::case::Case;
use crate::decide::ownership::question::{Answer, Question};
use crate::decide::ownership::rule::Rule;
use crate::decide::ownership::rulebook::Matched;
use crate::decide::ownership::ruling::rule_on;
use crate::decide::ownership::verdict::{Action, State, Verdict};
use crate::decide::resource::Resource;

pub const HALTED: &str = "the rule has reached maxPerHour, and deletes nothing until it is edited";

#[derive(clap::Args)]
pub struct Args {
    /// The object, as kubectl names it
    #[arg(value_name = "TYPE/NAME", value_parser = ObjectName::parse)]
    object: ObjectName,
    #[command(flatten)]
    rules: Rules,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    #[serde(flatten)]
    pub object: Located,
    #[serde(flatten)]
    pub verdict: Judgement,
    /// What each rule that only reports or enforces would do by itself.
    pub previews: Vec<Judgement>,
    matching_rules: Vec<String>,
    lookups: Vec<Lookup>,
}

#[derive(Clone, Serialize)]
pub struct Judgement {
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
    let catalog = discovery.cached();
    let rules = args.rules.load(cluster, catalog.clone()).await?;
    let item = args.object.require(cluster, &catalog, namespace).await?;
    let owners = Owners::new(cluster, &discovery, &args.rules.orderly_namespace);
    let session = owners.session();
    let mut explanation = explain(&session, &rules, &item.resource, &item.meta).await?;
    let references = explanation.look_up_references(&session, &item.meta).await;
    for lookup in &mut explanation.lookups {
        lookup.look_elsewhere(cluster, &catalog).await;
    }
    explanation.note_dangling(references);
    args.output.show(&explanation)
}

/// The reconciler's own judgement, without the write.
pub async fn explain(session: &Session<'_>, rules: &Loaded, resource: &Resource, meta: &Meta) -> Result<Explanation> {
    let (matched, now) = (rules.rulebook.matching(&resource.kind, meta), Timestamp::now());
    let namespace = session.namespace(&meta.namespace).await?;
    let mut case = Case::new(&resource.kind, meta, &matched, rules.setting(namespace.as_deref()));
    let ruling = session.settle(&mut case, |case| rule_on(case, now), |_| None).await;
    let foresee = async |verdict: &Verdict| {
        let mut judgement = Judgement::new(verdict, meta);
        if let Some(why) = reprieve(session, &case, &matched, verdict).await {
            judgement.spare(&why);
        }
        judgement
    };
    let previews = join_all(ruling.previews.iter().map(&foresee)).await;
    let lookups = case.answers.iter().map(|(question, answer)| Lookup::new(question.clone(), answer.clone()));
    let mut verdict = foresee(&ruling.verdict).await;
    if verdict.due.is_some() && verdict.rule.as_ref().is_some_and(|rule| rules.halted.contains(rule)) {
        verdict.spare(HALTED);
    }
    Ok(Explanation {
        object: Located::new(resource, meta),
        verdict,
        previews,
        matching_rules: case.claims.iter().map(|claim| claim.rule.name.to_string()).collect(),
        lookups: lookups.collect(),
    })
}

/// What would stop a deletion. The collector reads its guards and custom resources only once one is due.
async fn reprieve(session: &Session<'_>, case: &Case<'_>, matched: &[Matched], verdict: &Verdict) -> Option<String> {
    let (due, rule) = (verdict.due?, &verdict.rule.as_ref()?.name);
    let object = match &verdict.action {
        Action::Write(edit) => edit.applied_to(case.object),
        Action::Nothing if due > Timestamp::now() => case.object.clone(),
        _ => return None,
    };
    // No clock runs in `Report`, so such a rule is judged as if it acted.
    let as_acting = |matched: &Matched| {
        let is_previewed = matched.rule.name == *rule && !matched.rule.acts();
        let adopting = || Arc::new(Rule { mode: Mode::Adopt, ..Rule::clone(&matched.rule) });
        Matched { rule: if is_previewed { adopting() } else { matched.rule.clone() }, ..matched.clone() }
    };
    let matched: Vec<Matched> = matched.iter().map(as_acting).collect();
    let mut later = Case { answers: case.answers.clone(), ..Case::new(case.kind, &object, &matched, case.setting) };
    let ruling = session.settle(&mut later, |case| rule_on(case, due), |_| None).await;
    if ruling.verdict.action == Action::Delete {
        return None;
    }
    later.answers[case.answers.len()..].iter().find_map(|answered| match answered {
        (Question::Running(_), Answer::Present(found)) => Some(format!("not until {} has finished", found.what)),
        (Question::Uninstalled(_), Answer::Present(found)) => Some(format!("it is kept, because {}", found.what)),
        (_, Answer::Present(found)) => Some(format!("not while {} names it", found.what)),
        _ => None,
    })
}

impl Judgement {
    fn new(verdict: &Verdict, object: &Meta) -> Self {
        let action = match &verdict.action {
            Action::Delete => "delete",
            Action::Write(edit) if edit.link.is_some() => "link",
            Action::Write(edit) if edit.unlink.is_some() => "unlink",
            Action::Write(edit) if edit.adopts(object) => "track",
            _ if verdict.due.is_some() => "schedule",
            _ => "none",
        };
        let (rule, mode) = verdict.rule.as_ref().map(|rule| (rule.name.to_string(), rule.mode)).unzip();
        let due = verdict.due.filter(|_| mode != Some(Mode::Report));
        Self { rule, mode, state: verdict.state, action, why: verdict.why.clone(), due }
    }

    /// The reconciler takes a reference at its word, and calls the object owned.
    pub fn correct_owned(&mut self, state: State, why: &str) {
        if self.state == State::Owned {
            (self.state, self.why) = (state, why.to_owned());
        }
    }

    fn spare(&mut self, why: &str) {
        (self.action, self.why) = ("none", format!("{}; but {why}", self.why));
    }

    fn write(&self, page: &mut Page) {
        let rule = self
            .rule
            .as_ref()
            .zip(self.mode)
            .map_or("none acts on it".to_owned(), |(rule, mode)| format!("{rule} ({mode:?})"));
        page.section(format!(
            "Rule:     {rule}{}",
            if self.mode == Some(Mode::Report) { "; it changes nothing, but would find:" } else { "" }
        ));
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
    /// Adds a look-up for each owner reference, and says how many.
    async fn look_up_references(&mut self, session: &Session<'_>, object: &Meta) -> usize {
        for owner in &object.owner_references {
            let question = Question::Exact { owner: owner.clone(), namespace: object.namespace.clone() };
            let answer = session.ask(&question).await;
            self.lookups.push(Lookup::new(question, answer));
        }
        object.owner_references.len()
    }

    /// `references` is how many of the last look-ups are those of the owner references.
    fn note_dangling(&mut self, references: usize) {
        let lookups = &self.lookups[self.lookups.len() - references..];
        let dangling: Option<Vec<(State, String)>> = lookups.iter().map(Lookup::dangling).collect();
        let Some((state, why)) = dangling.into_iter().flatten().max() else { return };
        for judgement in self.previews.iter_mut().chain([&mut self.verdict]) {
            judgement.correct_owned(state, &why);
        }
    }
}

impl Report for Explanation {
    fn write(&self, page: &mut Page) {
        let place = if self.object.namespace.is_empty() {
            String::new()
        } else {
            format!(" in namespace {}", self.object.namespace)
        };
        page.line(format!("{}{place}", self.object.label()));
        if self.verdict.rule.is_some() || self.previews.is_empty() {
            self.verdict.write(page);
        }
        for preview in &self.previews {
            preview.write(page);
        }
        if self.matching_rules.len() > 1 {
            page.section(format!("Matching rules, in order of precedence: {}", self.matching_rules.join(", ")));
        }
        page.gap();
        page.table(["LOOKED FOR", "ANSWER", "DETAIL"], self.lookups.iter().map(Lookup::row));
    }
}
