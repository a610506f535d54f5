//! One object under all its rules: the verdict of those that act, and a preview for each of the rest.

use std::sync::Arc;

use jiff::Timestamp;

use super::case::{Case, Claim, Pending};
use super::judge::judge;
use super::verdict::{State, Verdict};

pub struct Ruling {
    pub verdict: Verdict,
    /// What each rule that only reports or enforces would do by itself. These are never carried out.
    pub previews: Vec<Verdict>,
}

pub fn rule_on(case: &Case<'_>, now: Timestamp) -> Pending<Ruling> {
    let passive = case.claims.iter().filter(|claim| !claim.rule.acts());
    // Previews come first, so that the reads behind a deletion are the last ones made.
    let previews = passive.map(|claim| judge(case, &[claim], now)).collect::<Pending<_>>()?;
    Ok(Ruling { verdict: judge(case, &case.acting(), now)?, previews })
}

impl Ruling {
    /// Those that some rule gave.
    pub fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        std::iter::once(&self.verdict).chain(&self.previews).filter(|verdict| verdict.rule.is_some())
    }

    /// The object's state under each rule that matches it. A rule that another one takes precedence over leaves it alone.
    pub fn standings(&self, case: &Case<'_>) -> Box<[(Arc<str>, State)]> {
        let standing = |claim: &Claim| {
            let mut verdicts = self.verdicts();
            let own = verdicts.find(|verdict| verdict.rule.as_ref().is_some_and(|rule| rule.name == claim.rule.name));
            (claim.rule.name.clone(), own.map_or(State::LeftAlone, |verdict| verdict.state))
        };
        case.claims.iter().map(standing).collect()
    }
}
