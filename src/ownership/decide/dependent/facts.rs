//! All that a decision about one object goes by.

use std::sync::Arc;

use jiff::Timestamp;

use super::{OwnershipAnnotations, ReferenceRecord, RuleMatch};
use crate::api::{GroupKind, Meta, RestMapper, User, keys};
use crate::ownership::decide::left_alone;
use crate::ownership::decide::owners::{Found, OwnerQuery, OwnerState, Target, cluster_api};
use crate::ownership::decide::rules::{Rule, RuleCaptures, RuleSet, WatchHistory};

/// A decision, or the query whose result it needs first.
pub type Pending<T> = Result<T, Box<OwnerQuery>>;

/// The result of a step that must not go on after a failed lookup.
pub type Sure<T> = Result<T, Doubt>;

pub enum Doubt {
    Unasked(Box<OwnerQuery>),
    /// Why there is no telling.
    Unknown(String),
}

impl From<Box<OwnerQuery>> for Doubt {
    fn from(query: Box<OwnerQuery>) -> Self {
        Self::Unasked(query)
    }
}

/// `unknown` decides in the step's place if there is no telling.
pub fn unless_unknown<T>(step: Sure<T>, unknown: impl FnOnce(String) -> T) -> Pending<T> {
    step.or_else(|doubt| match doubt {
        Doubt::Unasked(query) => Err(query),
        Doubt::Unknown(why) => Ok(unknown(why)),
    })
}

pub struct Dependent<'a> {
    pub kind: &'a GroupKind,
    pub object: &'a Meta,
    pub stored: OwnershipAnnotations,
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

    pub fn dependent(self, kind: &'a GroupKind, object: &'a Meta) -> Dependent<'a> {
        Dependent::new(kind, object, &self.rules.matching(kind, object), self)
    }
}

impl<'a> Dependent<'a> {
    pub fn new(kind: &'a GroupKind, object: &'a Meta, captured: &[RuleCaptures], env: Environment<'a>) -> Self {
        let namespace = if kind.is("", "Namespace") { Some(object) } else { env.namespace };
        let is_selected = |captured: &&RuleCaptures| {
            let selector = &captured.rule.matcher.namespace_selector;
            selector.is_empty() || namespace.is_some_and(|namespace| selector.matches(&namespace.labels))
        };
        let env = Environment { namespace, ..env };
        let stored = OwnershipAnnotations::of(object);
        let matched = |captured: &RuleCaptures| {
            let matched = RuleMatch::new(captured, kind, object, env.requester);
            let outlived = stored.tracking.as_ref().map(|record| (record, matched.outlived(kind, object)));
            let recorded = outlived.filter(|(record, outlived)| record.owners == outlived.fingerprint());
            recorded.map_or(matched, |(_, outlived)| outlived)
        };
        let matches = captured.iter().filter(is_selected).map(matched).collect();
        Self { kind, object, stored, env, matches, answers: Vec::new() }
    }

    pub fn target(&self) -> Target {
        Target::new(self.kind, self.object)
    }

    /// The matches of the rules that link and collect.
    pub fn acting(&self) -> Vec<&RuleMatch> {
        self.matches.iter().filter(|matched| matched.rule.acts()).collect()
    }

    /// The rule that the object's annotation names, if it exists and is valid.
    pub fn recorded_rule(&self) -> Option<&'a Arc<Rule>> {
        self.env.rules.get(self.stored.rule.as_deref())
    }

    /// The record of Orderly's reference, if the object has that reference now.
    pub fn attached(&self) -> Option<&ReferenceRecord> {
        self.stored.attached(self.object)
    }

    pub fn is_left_alone(&self) -> bool {
        left_alone::applies(self.kind, self.object, self.env.own_namespace)
    }

    pub fn never_written(&self) -> Option<&'static str> {
        left_alone::never_written(self.kind, self.object, self.env.own_namespace)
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

    /// None only if it is confirmed not to exist.
    pub fn find(&self, query: &OwnerQuery) -> Sure<Option<&Found>> {
        match self.answer(query)? {
            OwnerState::Unknown(failure) => Err(Doubt::Unknown(failure.of(query))),
            answer => Ok(answer.found()),
        }
    }

    /// As `find`, but None too if the cluster has no such kind.
    pub fn find_if_served(&self, query: &OwnerQuery) -> Sure<Option<&Found>> {
        if self.answer(query)?.is_none() { Ok(None) } else { self.find(query) }
    }
}
