//! One object, the rules that match it, and what has been learnt about its owners.

use std::sync::Arc;

use jiff::Timestamp;

use super::annotations::{Edit, OwnershipAnnotations, ReferenceRecord, TrackingRecord, fingerprint};
use super::cluster_api;
use super::owner::installing_release;
use super::{Found, LookupError, OwnerQuery, OwnerState, Rule, RuleCaptures, RuleSet, Target, Values, WatchHistory};
use crate::api::{GroupKind, Meta, Propagation, RestMapper, User, keys};

/// A decision, or the query whose result it needs first.
pub type Pending<T> = Result<T, Box<OwnerQuery>>;

pub struct Dependent<'a> {
    pub kind: &'a GroupKind,
    pub object: &'a Meta,
    pub env: Environment<'a>,
    /// By rule name.
    pub matches: Vec<RuleMatch>,
    /// The results of the lookups so far, oldest first.
    pub answers: Vec<(OwnerQuery, OwnerState)>,
}

#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub own_namespace: &'a str,
    /// The object's Namespace. If it is None, no rule with a namespace selector applies.
    pub namespace: Option<&'a Meta>,
    /// Known only during the CREATE.
    pub requester: Option<&'a User>,
    pub rules: &'a RuleSet,
    pub mapper: &'a RestMapper,
    /// Needed only to collect.
    pub watches: Option<&'a WatchHistory>,
    /// When a watch last saw a workload begin or cease to use the object.
    pub last_used: Option<Timestamp>,
}

impl<'a> Environment<'a> {
    pub fn new(own_namespace: &'a str, rules: &'a RuleSet, mapper: &'a RestMapper) -> Self {
        Self { own_namespace, namespace: None, requester: None, rules, mapper, watches: None, last_used: None }
    }

    pub fn in_namespace(self, namespace: Option<&'a Meta>) -> Self {
        Self { namespace, ..self }
    }
}

/// A rule's owners for one object, less those that cannot be named.
#[derive(Clone)]
pub struct RuleMatch {
    pub rule: Arc<Rule>,
    pub candidates: Vec<Candidate>,
    /// A name that was skipped, because no object can have it.
    pub impossible_name: Option<String>,
    /// The object outlived its owner because something else used it. See `RuleMatch::outlived`.
    is_outlived: bool,
}

#[derive(Clone)]
pub struct Candidate {
    pub query: OwnerQuery,
    pub may_reference: bool,
    /// Its place in the rule's `owners`.
    pub index: usize,
}

/// The result of looking up the owners of some rule matches, in order.
#[derive(Default)]
pub struct Search<'a> {
    /// The first owner that is present.
    pub winner: Option<Winner<'a>>,
    /// The owners before it that are unknown.
    pub failures: Vec<(&'a RuleMatch, &'a OwnerQuery, &'a LookupError)>,
    /// An owner that exists, but whose fields are not as `where` demands.
    pub mismatch: Option<(&'a RuleMatch, &'a OwnerQuery)>,
}

pub struct Winner<'a> {
    pub matched: &'a RuleMatch,
    pub candidate: &'a Candidate,
    pub found: &'a Found,
    /// Only `OwnerQuery::Mentioned` finds it, so no watch tells when it goes.
    pub by_search: bool,
    /// A reference to it would do no harm.
    may_reference: bool,
}

impl<'a> Dependent<'a> {
    pub fn new(kind: &'a GroupKind, object: &'a Meta, captured: &[RuleCaptures], env: Environment<'a>) -> Self {
        let namespace = if kind.is("", "Namespace") { Some(object) } else { env.namespace };
        let is_selected = |captured: &&RuleCaptures| {
            let selector = &captured.rule.matcher.namespace_selector;
            selector.is_empty() || namespace.is_some_and(|namespace| selector.matches(&namespace.labels))
        };
        let env = Environment { namespace, ..env };
        let tracking = OwnershipAnnotations::of(object).tracking;
        let matched = |captured: &RuleCaptures| {
            let matched = RuleMatch::new(captured, kind, object, env.requester);
            let outlived = tracking.as_ref().map(|record| (record, matched.outlived(kind, object)));
            let recorded = outlived.filter(|(record, outlived)| record.owners == outlived.fingerprint());
            recorded.map_or(matched, |(_, outlived)| outlived)
        };
        let matches = captured.iter().filter(is_selected).map(matched).collect();
        Self { kind, object, env, matches, answers: Vec::new() }
    }

    pub fn target(&self) -> Target {
        Target::new(self.kind, self.object)
    }

    /// The matches of the rules that link and collect.
    pub fn acting(&self) -> Vec<&RuleMatch> {
        self.matches.iter().filter(|matched| matched.rule.acts()).collect()
    }

    pub fn is_draining(&self) -> bool {
        self.env.namespace.is_some_and(|namespace| namespace.label(keys::DRAINING) == Some("true"))
    }

    /// The Cluster API cluster that needs the object to have no owner reference.
    pub fn cluster(&self) -> Option<OwnerQuery> {
        cluster_api::cluster_of(self.kind, self.object, self.env.mapper)
    }

    pub fn answer(&self, query: &OwnerQuery) -> Pending<&OwnerState> {
        let known = self.answers.iter().find(|(asked, _)| asked == query);
        known.map(|(_, answer)| answer).ok_or_else(|| Box::new(query.clone()))
    }

    /// Looks up owners in order, up to the first that is present. With `deep`, users are searched for everywhere.
    pub fn search<'s>(&'s self, matches: &[&'s RuleMatch], deep: bool) -> Pending<Search<'s>> {
        let mut search = Search::default();
        for matched in matches {
            for candidate in &matched.candidates {
                let (answer, by_search) = match &candidate.query {
                    // The slow search comes first, so that the workloads are read just before a deletion.
                    OwnerQuery::UsedBy(object) if deep && matched.searches() => {
                        match (self.answer(&OwnerQuery::Mentioned(object.clone()))?, self.answer(&candidate.query)?) {
                            (mentioned, OwnerState::Absent) => (mentioned, true),
                            (_, used) => (used, false),
                        }
                    }
                    OwnerQuery::UsedBy(object) if deep => {
                        match self.answer(&OwnerQuery::InUse(object.clone(), None))? {
                            used @ OwnerState::Present(found) => (used, found.searched.is_some()),
                            other => (other, false),
                        }
                    }
                    query => (self.answer(query)?, false),
                };
                match answer {
                    OwnerState::Present(found) => {
                        let cluster = self.cluster().filter(|_| candidate.may_reference);
                        let cluster = cluster.map(|query| self.answer(&query)).transpose()?;
                        let may_reference = candidate.may_reference && cluster.is_none_or(OwnerState::is_none);
                        search.winner = Some(Winner { matched, candidate, found, by_search, may_reference });
                        return Ok(search);
                    }
                    OwnerState::Unknown(failure) => search.failures.push((matched, &candidate.query, failure)),
                    OwnerState::Mismatch => search.mismatch = Some((matched, &candidate.query)),
                    OwnerState::Absent => {}
                }
            }
        }
        Ok(search)
    }
}

impl RuleMatch {
    fn new(captured: &RuleCaptures, kind: &GroupKind, object: &Meta, requester: Option<&User>) -> Self {
        let (rule, values) = (&captured.rule, Values { object, captures: &captured.captures });
        let named = rule.owners.iter().enumerate().filter_map(|(index, owner)| {
            let query = owner.query(kind, values, requester)?;
            Some(Candidate { query, may_reference: owner.may_reference(), index })
        });
        let mut matched =
            Self { rule: rule.clone(), candidates: named.collect(), impossible_name: None, is_outlived: false };
        if matched.candidates.is_empty() {
            matched.impossible_name = rule.owners.iter().find_map(|owner| owner.impossible_name(values));
        }
        if matched.searches() {
            matched.candidates.extend(installing_release(object).into_iter().map(Candidate::tracked));
        }
        matched
    }

    /// The match for an object that was still in use when its owner went. Its users now count as owners,
    /// and it gets no new reference, which could only be to a namesake.
    pub fn outlived(&self, kind: &GroupKind, object: &Meta) -> Self {
        let owners = self.candidates.iter().map(|candidate| candidate.query.clone());
        let candidates = owners.chain([OwnerQuery::UsedBy(Target::new(kind, object))]).map(Candidate::tracked);
        Self { rule: self.rule.clone(), candidates: candidates.collect(), impossible_name: None, is_outlived: true }
    }

    /// Whether the rule has a `usedBy` owner for this object.
    pub fn searches(&self) -> bool {
        let of_rule = &self.candidates[..self.candidates.len() - usize::from(self.is_outlived)];
        of_rule.iter().any(|candidate| matches!(candidate.query, OwnerQuery::UsedBy(_)))
    }

    /// The requester is left out: it is known at CREATE only, and the digest must be the same later.
    pub fn fingerprint(&self) -> String {
        let queries = self.candidates.iter().map(|candidate| &candidate.query);
        let rule = if self.is_outlived { &format!("{} outlived", self.rule.name) } else { &*self.rule.name };
        fingerprint(rule, queries.filter(|query| !matches!(query, OwnerQuery::Requester { .. })))
    }
}

impl Candidate {
    fn tracked(query: OwnerQuery) -> Self {
        Self { query, may_reference: false, index: usize::MAX }
    }
}

impl Search<'_> {
    /// Whether a lookup failed. Its owner may be the true one, so no later owner gets a reference yet.
    pub fn is_unsettled(&self) -> bool {
        self.failures.iter().any(|(_, _, failure)| !failure.not_installed)
    }

    /// The edit that links the object to the winner.
    pub fn adoption(&self, object: &Meta) -> Option<Edit> {
        let Winner { matched, candidate, found, by_search, may_reference } = self.winner.as_ref()?;
        // A reference across namespaces makes Kubernetes delete the object at once, and so does one to an owner in foreground deletion.
        let referable = found.object.as_ref().filter(|owner| {
            let is_referable = owner.namespace.is_empty() || owner.namespace == object.namespace;
            *may_reference
                && is_referable
                && owner.deletion.is_none()
                && owner.reference.uid != object.uid
                && !self.is_unsettled()
        });
        let is_requester = matches!(candidate.query, OwnerQuery::Requester { .. });
        let custom = found.custom();
        if let Some(owner) = referable {
            let record = ReferenceRecord {
                created: custom.and_then(|custom| custom.created),
                named: !is_requester && matched.rule.has_requester(&owner.reference.kind),
                ..ReferenceRecord::to(&owner.reference)
            };
            return Some(Edit::link(object, &matched.rule.name, &record));
        }
        // An owner that orphans its dependents asks for them to stay.
        if let Some(owner) = found.object.as_ref().filter(|owner| owner.deletion == Some(Propagation::Orphan)) {
            return Some(Edit::orphan(object, Some(&matched.rule.name), &ReferenceRecord::to(&owner.reference)));
        }
        let record = TrackingRecord {
            owners: matched.fingerprint(),
            // A requester can never be looked for again.
            seen: !is_requester,
            searched: *by_search,
            owner: custom,
            ..TrackingRecord::default()
        };
        Some(Edit::track(object, &matched.rule.name, record))
    }
}
