//! One object, the rules that claim it, and what has been learnt about its owners.

use std::sync::Arc;

use super::marks::{Edit, Marks, ReferenceMark, TrackingMark, fingerprint};
use super::owner::installing_release;
use super::question::{Answer, Doubt, Found, Question, Target};
use super::rule::Rule;
use super::rulebook::{Matched, Rulebook};
use super::watch::Watches;
use crate::api::keys;
use crate::api::meta::{GroupKind, Meta};
use crate::api::teardown::Propagation;
use crate::api::user::User;
use crate::decide::catalog::Catalog;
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
    pub rules: &'a Rulebook,
    pub catalog: &'a Catalog,
    /// Needed only to collect.
    pub watches: Option<&'a Watches>,
}

impl<'a> Setting<'a> {
    pub fn new(own_namespace: &'a str, rules: &'a Rulebook, catalog: &'a Catalog) -> Self {
        Self { own_namespace, namespace: None, requester: None, rules, catalog, watches: None }
    }
}

/// A rule's owners for one object, less those that cannot be named.
#[derive(Clone)]
pub struct Claim {
    pub rule: Arc<Rule>,
    pub candidates: Vec<Candidate>,
    /// A name that was skipped, because no object can have it.
    pub impossible_name: Option<String>,
    /// The object outlived its owner because something else used it. See `Claim::outlived`.
    is_outlived: bool,
}

#[derive(Clone)]
pub struct Candidate {
    pub question: Question,
    pub may_reference: bool,
    /// Its place in the rule's `owners`.
    pub index: usize,
}

/// What going through some claims' owners in order has shown.
#[derive(Default)]
pub struct Search<'a> {
    /// The first owner that is present.
    pub winner: Option<Winner<'a>>,
    /// The owners before it that are unknown.
    pub doubts: Vec<(&'a Claim, &'a Question, &'a Doubt)>,
    /// An owner that exists, but whose fields are not as `where` demands.
    pub mismatch: Option<(&'a Claim, &'a Question)>,
}

pub struct Winner<'a> {
    pub claim: &'a Claim,
    pub candidate: &'a Candidate,
    pub found: &'a Found,
    /// Only `Question::Mentioned` finds it, so no watch tells when it goes.
    pub by_search: bool,
}

impl<'a> Case<'a> {
    pub fn new(kind: &'a GroupKind, object: &'a Meta, matched: &[Matched], setting: Setting<'a>) -> Self {
        let namespace = if kind.is("", "Namespace") { Some(object) } else { setting.namespace };
        let is_selected = |matched: &&Matched| {
            let selector = &matched.rule.matcher.namespace_selector;
            selector.is_empty() || namespace.is_some_and(|namespace| selector.matches(&namespace.labels))
        };
        let setting = Setting { namespace, ..setting };
        let tracking = Marks::of(object).tracking;
        let claim = |matched: &Matched| {
            let claim = Claim::new(matched, kind, object, setting.requester);
            let outlived = tracking.as_ref().map(|mark| (mark, claim.outlived(kind, object)));
            outlived.filter(|(mark, outlived)| mark.owners == outlived.fingerprint()).map_or(claim, |(_, claim)| claim)
        };
        let claims = matched.iter().filter(is_selected).map(claim).collect();
        Self { kind, object, setting, claims, answers: Vec::new() }
    }

    pub fn target(&self) -> Target {
        Target::new(self.kind, self.object)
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

    /// Asks for owners in order, up to the first that is present. With `deep`, `usedBy` also asks `Mentioned`.
    pub fn search<'s>(&'s self, claims: &[&'s Claim], deep: bool) -> Pending<Search<'s>> {
        let mut search = Search::default();
        for claim in claims {
            for candidate in &claim.candidates {
                let (answer, by_search) = match &candidate.question {
                    // The slow search comes first, so that the workloads are read just before a deletion.
                    Question::UsedBy(object) if deep && claim.searches() => {
                        match (self.answer(&Question::Mentioned(object.clone()))?, self.answer(&candidate.question)?) {
                            (mentioned, Answer::Absent) => (mentioned, true),
                            (_, used) => (used, false),
                        }
                    }
                    question => (self.answer(question)?, false),
                };
                match answer {
                    Answer::Present(found) => {
                        return Ok(Search { winner: Some(Winner { claim, candidate, found, by_search }), ..search });
                    }
                    Answer::Unknown(doubt) => search.doubts.push((claim, &candidate.question, doubt)),
                    Answer::Mismatch => search.mismatch = Some((claim, &candidate.question)),
                    Answer::Absent => {}
                }
            }
        }
        Ok(search)
    }
}

impl Claim {
    fn new(Matched { rule, captures }: &Matched, kind: &GroupKind, object: &Meta, requester: Option<&User>) -> Self {
        let named = rule.owners.iter().enumerate().filter_map(|(index, owner)| {
            let question = owner.question(kind, Values { object, captures }, requester)?;
            Some(Candidate { question, may_reference: owner.may_reference(), index })
        });
        let mut claim =
            Self { rule: rule.clone(), candidates: named.collect(), impossible_name: None, is_outlived: false };
        if claim.candidates.is_empty() {
            claim.impossible_name =
                rule.owners.iter().find_map(|owner| owner.impossible_name(Values { object, captures }));
        }
        if claim.searches() {
            claim.candidates.extend(installing_release(object).into_iter().map(Candidate::tracked));
        }
        claim
    }

    /// The claim on an object that was still in use when its owner went. Its users now count as owners,
    /// and it gets no new reference, which could only be to a namesake.
    pub fn outlived(&self, kind: &GroupKind, object: &Meta) -> Self {
        let owners = self.candidates.iter().map(|candidate| candidate.question.clone());
        let candidates = owners.chain([Question::UsedBy(Target::new(kind, object))]).map(Candidate::tracked);
        Self { rule: self.rule.clone(), candidates: candidates.collect(), impossible_name: None, is_outlived: true }
    }

    /// Whether the rule has a `usedBy` owner for this object.
    pub fn searches(&self) -> bool {
        let of_rule = &self.candidates[..self.candidates.len() - usize::from(self.is_outlived)];
        of_rule.iter().any(|candidate| matches!(candidate.question, Question::UsedBy(_)))
    }

    /// The requester is left out: it is known at CREATE only, and the digest must be the same later.
    pub fn fingerprint(&self) -> String {
        let questions = self.candidates.iter().map(|candidate| &candidate.question);
        let rule = if self.is_outlived { &format!("{} outlived", self.rule.name) } else { &*self.rule.name };
        fingerprint(rule, questions.filter(|question| !matches!(question, Question::Requester { .. })))
    }
}

impl Candidate {
    fn tracked(question: Question) -> Self {
        Self { question, may_reference: false, index: usize::MAX }
    }
}

impl Search<'_> {
    /// Whether a look-up failed. Its owner may be the true one, so no later owner gets a reference yet.
    pub fn is_unsettled(&self) -> bool {
        self.doubts.iter().any(|(_, _, doubt)| !doubt.not_installed)
    }

    /// The edit that links the object to the winner.
    pub fn adoption(&self, object: &Meta) -> Option<Edit> {
        let Winner { claim, candidate, found, by_search } = self.winner.as_ref()?;
        // A reference across namespaces makes Kubernetes delete the object at once, and so does one to an owner in foreground deletion.
        let referable = found.object.as_ref().filter(|owner| {
            let is_in_reach = owner.namespace.is_empty() || owner.namespace == object.namespace;
            candidate.may_reference
                && is_in_reach
                && owner.deletion.is_none()
                && owner.reference.uid != object.uid
                && !self.is_unsettled()
        });
        let is_requester = matches!(candidate.question, Question::Requester { .. });
        let custom = found.custom();
        if let Some(owner) = referable {
            let mark = ReferenceMark {
                created: custom.and_then(|custom| custom.created),
                named: !is_requester && claim.rule.has_requester(&owner.reference.kind),
                ..ReferenceMark::to(&owner.reference)
            };
            return Some(Edit::link(object, &claim.rule.name, &mark));
        }
        // An owner that orphans its dependents asks for them to stay, and a requester can never be looked for again.
        let is_orphaning = found.deletion() == Some(Propagation::Orphan);
        let mark = TrackingMark {
            owners: claim.fingerprint(),
            seen: !is_orphaning && !is_requester,
            searched: *by_search,
            owner: custom,
            ..TrackingMark::default()
        };
        Some(Edit::track(object, &claim.rule.name, mark))
    }
}
