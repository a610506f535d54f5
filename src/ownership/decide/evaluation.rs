//! One object under all its rules: the verdict of those that act, and a preview for each of the rest.

use std::sync::Arc;

use jiff::Timestamp;

use super::decision::{Decision, State};
use super::dependent::{Dependent, Pending, RuleMatch};
use super::reconcile::reconcile;

pub struct Evaluation {
    pub decision: Decision,
    /// What each rule that only reports or enforces would do by itself. These are never carried out.
    pub previews: Vec<Decision>,
}

pub fn evaluate(dependent: &Dependent<'_>, now: Timestamp) -> Pending<Evaluation> {
    let passive = dependent.matches.iter().filter(|rule_match| !rule_match.rule.acts());
    // Previews come first, so that the reads behind a deletion are the last ones made.
    let previews = passive.map(|rule_match| reconcile(dependent, &[rule_match], now)).collect::<Pending<_>>()?;
    Ok(Evaluation { decision: reconcile(dependent, &dependent.acting(), now)?, previews })
}

impl Evaluation {
    /// Those that some rule gave.
    pub fn decisions(&self) -> impl Iterator<Item = &Decision> {
        std::iter::once(&self.decision).chain(&self.previews).filter(|decision| decision.rule.is_some())
    }

    /// The object's state under each rule that matches it. A rule that another one takes precedence over leaves it alone.
    pub fn states(&self, dependent: &Dependent<'_>) -> Box<[(Arc<str>, State)]> {
        let standing = |rule_match: &RuleMatch| {
            let mut decisions = self.decisions();
            let own =
                decisions.find(|decision| decision.rule.as_ref().is_some_and(|rule| rule.name == rule_match.rule.name));
            (rule_match.rule.name.clone(), own.map_or(State::LeftAlone, |decision| decision.state))
        };
        dependent.matches.iter().map(standing).collect()
    }
}
