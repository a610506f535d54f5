//! One object, the rules that claim it, and what has been learnt about its owners.

use std::sync::Arc;

use super::marks::{Edit, TrackingMark, fingerprint};
use super::question::{Answer, Doubt, Found, Question};
use super::rule::Rule;
use super::rulebook::Matched;
use crate::api::keys;
use crate::api::meta::{GroupKind, Meta};
use crate::api::user::User;
use crate::decide::template::Values;

/// A decision, or the question that it needs answered first.
pub type Pending<T> = Result<T, Box<Question>>;

pub struct Case<'a> {
    pub kind: &'a GroupKind,
    pub object: &'a Meta,
    pub setting: Setting<'a>,
    /// By rule name.
    pub claims: Vec<Claim>,
    /// In the order asked.
    pub answers: Vec<(Question, Answer)>,
}

#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub own_namespace: &'a str,
    /// Without it, no rule with a namespace selector applies.
    pub namespace: Option<&'a Meta>,
    /// Known only during the CREATE.
    pub requester: Option<&'a User>,
}

/// A rule's owners for one object, less those that cannot be named.
pub struct Claim {
    pub rule: Arc<Rule>,
    pub candidates: Vec<Candidate>,
}

pub struct Candidate {
    pub question: Question,
    pub may_reference: bool,
}

/// What going through some claims' owners in order has shown.
#[derive(Default)]
pub struct Search<'a> {
    /// The first owner that is present.
    pub winner: Option<Winner<'a>>,
    /// The owners before it that are unknown.
    pub doubts: Vec<(&'a Claim, &'a Question, &'a Doubt)>,
}

pub struct Winner<'a> {
    pub claim: &'a Claim,
    pub candidate: &'a Candidate,
    pub found: &'a Found,
}

impl<'a> Case<'a> {
    pub fn new(kind: &'a GroupKind, object: &'a Meta, matched: &[Matched], setting: Setting<'a>) -> Self {
        let namespace = if kind.is("", "Namespace") { Some(object) } else { setting.namespace };
        let is_selected = |matched: &&Matched| {
            let selector = &matched.rule.matcher.namespace_selector;
            selector.is_empty() || namespace.is_some_and(|namespace| selector.matches(&namespace.labels))
        };
        let claim = |Matched { rule, captures }: &Matched| {
            let candidates = rule.owners.iter().filter_map(|owner| {
                let question = owner.question(kind, Values { object, captures }, setting.requester)?;
                Some(Candidate { question, may_reference: owner.may_reference() })
            });
            Claim { rule: rule.clone(), candidates: candidates.collect() }
        };
        Self {
            kind,
            object,
            setting,
            claims: matched.iter().filter(is_selected).map(claim).collect(),
            answers: Vec::new(),
        }
    }

    /// The claims of the rules that link and collect.
    pub fn acting(&self) -> Vec<&Claim> {
        self.claims.iter().filter(|claim| claim.rule.acts()).collect()
    }

    pub fn is_draining(&self) -> bool {
        self.setting.namespace.is_some_and(|namespace| namespace.label(keys::DRAINING) == Some("true"))
    }

    pub fn answer(&self, question: &Question) -> Pending<&Answer> {
        let known = self.answers.iter().find(|(asked, _)| asked == question);
        known.map(|(_, answer)| answer).ok_or_else(|| Box::new(question.clone()))
    }

    /// Asks for owners in order, up to the first that is present. With `deep`, `usedBy` searches custom resources.
    pub fn search<'s>(&'s self, claims: &[&'s Claim], deep: bool) -> Pending<Search<'s>> {
        let mut search = Search::default();
        for claim in claims {
            for candidate in &claim.candidates {
                let answer = match &candidate.question {
                    Question::UsedBy { object, .. } => {
                        self.answer(&Question::UsedBy { object: object.clone(), deep })?
                    }
                    question => self.answer(question)?,
                };
                match answer {
                    Answer::Present(found) => {
                        return Ok(Search { winner: Some(Winner { claim, candidate, found }), ..search });
                    }
                    Answer::Unknown(doubt) => search.doubts.push((claim, &candidate.question, doubt)),
                    Answer::Absent => {}
                }
            }
        }
        Ok(search)
    }
}

impl Claim {
    /// The requester is left out: it is known at CREATE only, and the digest must be the same later.
    pub fn fingerprint(&self) -> String {
        let questions = self.candidates.iter().map(|candidate| &candidate.question);
        fingerprint(&self.rule.name, questions.filter(|question| !matches!(question, Question::Requester { .. })))
    }
}

impl Search<'_> {
    /// Whether a look-up failed. Its owner may be the true one, so no later owner gets a reference yet.
    pub fn is_unsettled(&self) -> bool {
        self.doubts.iter().any(|(_, _, doubt)| !doubt.not_installed)
    }

    /// The edit that links the object to the winner.
    pub fn adoption(&self, object: &Meta) -> Option<Edit> {
        let Winner { claim, candidate, found } = self.winner.as_ref()?;
        // A reference across namespaces makes Kubernetes delete the object at once, and so does one to an owner in foreground deletion.
        let referable = found.object.as_ref().filter(|owner| {
            let is_in_reach = owner.namespace.is_empty() || owner.namespace == object.namespace;
            candidate.may_reference
                && is_in_reach
                && !owner.deleting
                && owner.reference.uid != object.uid
                && !self.is_unsettled()
        });
        if let Some(owner) = referable {
            return Some(Edit::link(object, &claim.rule.name, &owner.reference));
        }
        // An owner that orphans its dependents asks for them to stay, and a requester can never be looked for again.
        let is_orphaning = found.object.as_ref().is_some_and(|owner| owner.orphaning);
        let seen = !is_orphaning && !matches!(candidate.question, Question::Requester { .. });
        let mark =
            TrackingMark { owners: claim.fingerprint(), seen, searched: found.by_search, ..TrackingMark::default() };
        Some(Edit::track(object, &claim.rule.name, mark))
    }
}
