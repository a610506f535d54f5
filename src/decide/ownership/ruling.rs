//! One object under all its rules: the verdict of those that act, and a preview for each of the rest.

use std::sync::Arc;

use jiff::Timestamp;

use super::case::{Case, Pending};
use super::judge::{State, Verdict, judge};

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

    pub fn standings(&self) -> Box<[(Arc<str>, State)]> {
        self.verdicts().filter_map(|verdict| Some((verdict.rule.as_ref()?.name.clone(), verdict.state))).collect()
    }
}
