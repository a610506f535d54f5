//! One object under all its rules: the decision of those that act, and a preview for each of the rest.

use std::sync::Arc;

use jiff::Timestamp;

use super::dependent::{Decision, Dependent, Pending, RuleMatch, State};
use super::reconcile::reconcile;

pub struct Evaluation {
    pub decision: Decision,
    /// What each rule that only reports or enforces would do by itself. These are never carried out.
    pub previews: Vec<Decision>,
}

pub fn evaluate(dependent: &Dependent<'_>, now: Timestamp) -> Pending<Evaluation> {
    let passive = dependent.matches.iter().filter(|matched| !matched.rule.acts());
    // Previews come first, so that the reads behind a deletion are the last ones made.
    let previews = passive.map(|matched| reconcile(dependent, &[matched], now)).collect::<Pending<_>>()?;
    Ok(Evaluation { decision: reconcile(dependent, &dependent.acting(), now)?, previews })
}

impl Evaluation {
    /// The decision and the previews, less any that no rule made.
    pub fn decisions(&self) -> impl Iterator<Item = &Decision> {
        std::iter::once(&self.decision).chain(&self.previews).filter(|decision| decision.rule.is_some())
    }

    /// The object's state under each rule that matches it. A rule that another one takes precedence over leaves it alone.
    pub fn states(&self, dependent: &Dependent<'_>) -> Box<[(Arc<str>, State)]> {
        let state = |matched: &RuleMatch| {
            let name = &matched.rule.name;
            let own = self.decisions().find(|decision| decision.rule.as_ref().is_some_and(|rule| rule.name == *name));
            (name.clone(), own.map_or(State::LeftAlone, |decision| decision.state))
        };
        dependent.matches.iter().map(state).collect()
    }
}
