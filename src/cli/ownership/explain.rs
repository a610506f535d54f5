//! `orderly explain`, and the preview of one object that `audit` shares.

use futures::future::join_all;
use jiff::Timestamp;
use serde::Serialize;

use super::rules::{Loaded, Rules};
use crate::api::meta::Meta;
use crate::api::rule::Mode;
use crate::cli::located::Located;
use crate::cli::output::{Output, Page, Report};
use crate::cli::target::ObjectName;
use crate::cluster::discovery::Discovery;
use crate::cluster::owners::{Owners, Session};
use crate::cluster::{Cluster, Result};
use crate::decide::ownership::case::{Case, Setting};
use crate::decide::ownership::judge::{Action, State, Verdict};
use crate::decide::ownership::question::{Answer, Question};
use crate::decide::ownership::rulebook::Matched;
use crate::decide::ownership::ruling::rule_on;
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

#[derive(Serialize)]
struct Lookup {
    question: String,
    answer: &'static str,
    detail: String,
}

pub async fn run(cluster: &Cluster, namespace: Option<&str>, args: Args) -> anyhow::Result<()> {
    let discovery = Discovery::start(cluster).await?;
    let rules = args.rules.load(cluster).await?;
    let item = args.object.require(cluster, &discovery.cached(), namespace).await?;
    let owners = Owners::new(cluster, &discovery, &args.rules.orderly_namespace);
    args.output
        .show(&explain(&owners.session(), &rules, &item.resource, &item.meta, &args.rules.orderly_namespace).await?)
}

/// The reconciler's own judgement, without the write.
pub async fn explain(
    session: &Session<'_>,
    rules: &Loaded,
    resource: &Resource,
    meta: &Meta,
    own_namespace: &str,
) -> Result<Explanation> {
    let (matched, now) = (rules.rulebook.matching(&resource.kind, meta), Timestamp::now());
    let namespace = session.namespace(&meta.namespace).await?;
    let mut case = Case::new(
        &resource.kind,
        meta,
        &matched,
        Setting { own_namespace, namespace: namespace.as_deref(), requester: None },
    );
    let ruling = session.settle(&mut case, |case| rule_on(case, now), |_| None).await;
    let foresee = async |verdict: &Verdict| {
        let mut judgement = Judgement::new(verdict, meta);
        if let Some(why) = reprieve(session, &case, &matched, verdict).await {
            judgement.spare(&why);
        }
        judgement
    };
    let previews = join_all(ruling.previews.iter().map(&foresee)).await;
    let lookups = case.answers.iter().map(|(question, answer)| {
        let detail = match answer {
            Answer::Present(found) => found.what.clone(),
            Answer::Unknown(doubt) => doubt.reason.clone(),
            Answer::Absent => String::new(),
        };
        Lookup { question: question.to_string(), answer: answer.word(), detail }
    });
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
    let mut later = Case { answers: case.answers.clone(), ..Case::new(case.kind, &object, matched, case.setting) };
    let ruling = session.settle(&mut later, |case| rule_on(case, due), |_| None).await;
    if ruling
        .verdicts()
        .any(|then| then.action == Action::Delete && then.rule.as_ref().is_some_and(|same| same.name == *rule))
    {
        return None;
    }
    later.answers[case.answers.len()..].iter().find_map(|answered| match answered {
        (Question::Running(_), Answer::Present(found)) => Some(format!("not until {} has finished", found.what)),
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
        Self { rule, mode, state: verdict.state, action, why: verdict.why.clone(), due: verdict.due }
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
        page.table(
            ["LOOKED FOR", "ANSWER", "DETAIL"],
            self.lookups
                .iter()
                .map(|lookup| [lookup.question.clone(), lookup.answer.to_owned(), lookup.detail.clone()]),
        );
    }
}
