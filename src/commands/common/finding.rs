//! What each rule makes of one object, as `explain` and `audit` show it.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::output::Page;
use super::preview::Preview;
use crate::api::{Meta, Mode};
use crate::ownership::decide::{Action, Decision, Dependent, OwnershipAnnotations, Rule, State, evaluate, guard};
use crate::ownership::lookup::LookupBatch;

pub const HALTED: &str = "the rule has reached maxPerHour, and deletes nothing until it is edited";

#[derive(Serialize)]
pub struct Findings {
    /// That of the rules that act.
    #[serde(flatten)]
    pub decision: Finding,
    /// What each rule that only reports or enforces would do by itself.
    pub previews: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Finding {
    pub rule: Option<String>,
    pub mode: Option<Mode>,
    pub state: State,
    pub action: Step,
    pub why: String,
    pub due: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    None,
    Link,
    Unlink,
    Track,
    Schedule,
    Delete,
}

impl Step {
    pub fn word(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Findings {
    /// What the reconciler would decide. Nothing is written, and the lookups are left in `dependent`.
    pub async fn of(dependent: &mut Dependent<'_>, preview: &Preview, batch: &LookupBatch<'_>) -> Self {
        let now = Timestamp::now();
        let evaluation = batch.resolve(dependent, |dependent| evaluate(dependent, now), |_| None).await;
        let foresee = async |decision: &Decision| {
            let mut finding = Finding::new(decision, dependent.object);
            if let Some(why) = would_be_kept(batch, dependent, decision).await {
                finding.spare(&format!("it is kept {why}"));
            }
            finding
        };
        let previews = futures::future::join_all(evaluation.previews.iter().map(&foresee)).await;
        let mut decision = foresee(&evaluation.decision).await;
        if decision.due.is_some() && decision.rule.as_ref().is_some_and(|rule| preview.halted.contains(rule)) {
            decision.spare(HALTED);
        }
        Self { decision, previews }
    }

    /// Overrides `Owned`, which the reconciler reports for any owner reference without looking the owner up.
    pub fn correct_owned(&mut self, state: State, why: &str) {
        for finding in self.previews.iter_mut().chain([&mut self.decision]).filter(|it| it.state == State::Owned) {
            (finding.state, finding.why) = (state, why.to_owned());
        }
    }
}

/// What would stop a deletion. The collector reads its guards and custom resources only once one is due.
async fn would_be_kept(batch: &LookupBatch<'_>, dependent: &Dependent<'_>, decision: &Decision) -> Option<String> {
    let (due, rule) = (decision.due?, decision.rule.as_ref()?);
    let object = match &decision.action {
        Action::Write(edit) => edit.applied_to(dependent.object),
        Action::Nothing if due > Timestamp::now() => dependent.object.clone(),
        _ => return None,
    };
    let mut later = dependent.env.dependent(dependent.kind, &object);
    // No clock runs in `Report`, so such a rule is evaluated as if it acted.
    if let Some(matched) = later.matches.iter_mut().find(|matched| matched.rule.name == rule.name && !rule.acts()) {
        matched.rule = Arc::new(Rule { mode: Mode::Adopt, ..Rule::clone(rule) });
    }
    later.answers.clone_from(&dependent.answers);
    let evaluation = batch.resolve(&mut later, |dependent| evaluate(dependent, due), |_| None).await;
    if evaluation.decision.action == Action::Delete {
        return None;
    }
    let mut answers = later.answers[dependent.answers.len()..].iter();
    answers.find_map(|(query, answer)| Some(guard::need(query, answer.found()?)))
}

impl Finding {
    fn new(decision: &Decision, object: &Meta) -> Self {
        let action = match &decision.action {
            Action::Delete => Step::Delete,
            Action::Write(edit) if edit.link.is_some() => Step::Link,
            Action::Write(edit) if edit.unlink.is_some() => Step::Unlink,
            Action::Write(edit) if edit.adopts(object) => Step::Track,
            _ if decision.due.is_some() => Step::Schedule,
            _ => Step::None,
        };
        let (rule, mode) = decision.rule.as_ref().map(|rule| (rule.name.to_string(), rule.mode)).unzip();
        let due = decision.due.filter(|_| mode != Some(Mode::Report));
        Self { rule, mode, state: decision.state, action, why: decision.why.clone(), due }
    }

    /// For a caller who may not read the rules: what Orderly last wrote on the object.
    pub fn go_by_annotations(&mut self, stored: &OwnershipAnnotations) {
        if self.rule.is_some() || self.state != State::NotJudged {
            return;
        }
        let rule = stored.rule.clone().unwrap_or_default();
        (self.state, self.why) = match stored.tracking.as_ref().map(|record| record.absent_since) {
            Some(Some(since)) => {
                (State::Ownerless, format!("rule {rule} has found no owner since {}", since.strftime("%F %T UTC")))
            }
            Some(None) => (State::Unknown, format!("rule {rule} tracks it, and has not scheduled its deletion")),
            None => (State::NotJudged, "no rule that you can read applies".to_owned()),
        };
        self.rule = stored.tracking.is_some().then_some(rule);
    }

    fn spare(&mut self, why: &str) {
        (self.action, self.why) = (Step::None, format!("{}; but {why}", self.why));
    }

    pub fn write(&self, page: &mut Page) {
        let mode = self.mode.map(|mode| format!(" ({mode:?})")).unwrap_or_default();
        let rule = self.rule.as_ref().map_or("none acts on it".to_owned(), |rule| format!("{rule}{mode}"));
        let caveat = if self.mode == Some(Mode::Report) { "; it changes nothing, but would find:" } else { "" };
        page.section(format!("Rule:     {rule}{caveat}"));
        page.line(format!("Verdict:  {}", self.why));
        if let Some(due) = self.due {
            page.line(format!("Due:      {}", due.strftime("%F %T UTC")));
        }
        if self.action != Step::None {
            page.line(format!("Action:   {}", self.action.word()));
        }
    }
}
