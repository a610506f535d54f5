//! One lookup of an owner, as `explain` shows it.

use serde::Serialize;

use crate::api::{RestMapper, TypeRef};
use crate::inventory::Scope;
use crate::k8s::Cluster;
use crate::ownership::decide::{OwnerQuery, OwnerState, State};
use crate::util::text;

#[derive(Serialize)]
pub struct Lookup {
    question: String,
    answer: &'static str,
    detail: String,
    #[serde(skip)]
    asked: (OwnerQuery, OwnerState),
}

impl Lookup {
    pub fn new(question: OwnerQuery, answer: OwnerState) -> Self {
        let detail = match &answer {
            OwnerState::Present(found) => found.what.clone(),
            OwnerState::Unknown(failure) => failure.reason.clone(),
            OwnerState::Mismatch => "one exists, but with other values".to_owned(),
            OwnerState::Absent => String::new(),
        };
        Self { question: question.to_string(), answer: answer.word(), detail, asked: (question, answer) }
    }

    /// An owner that is absent may only be in another namespace. If that cannot be listed, nothing is added.
    pub async fn look_elsewhere(&mut self, cluster: &Cluster, mapper: &RestMapper) {
        let (resource, name, uid) = match &self.asked {
            (OwnerQuery::Named { kind, name, .. }, OwnerState::Absent) => (mapper.resolve(kind), name, None),
            (OwnerQuery::Declared { spelling, name, .. }, OwnerState::Absent) => (mapper.spelled(spelling), name, None),
            (OwnerQuery::Exact { owner, .. }, OwnerState::Absent) => {
                (mapper.resolve(&TypeRef::new(&owner.api_version, &owner.kind)), &owner.name, Some(&owner.uid))
            }
            _ => return,
        };
        let Some(resource) = resource.ok().filter(|_| text::is_plain(name)) else { return };
        let namesakes = cluster.metas(resource, &Scope::all().named(name)).await.unwrap_or_default();
        let found: Vec<_> = namesakes.iter().filter(|found| uid.is_none_or(|uid| found.uid == *uid)).collect();
        if !found.is_empty() {
            let namespaces = text::some_of(found.iter().map(|found| &found.namespace), 3, found.len());
            let which = if uid.is_some() { "it is" } else { "one of that name is" };
            self.detail =
                format!("{which} in namespace {namespaces}, and a reference cannot point into another namespace");
        }
    }

    /// For the lookup of an owner reference: the object's state and the reason, unless the owner is present.
    pub fn dangling(&self) -> Option<(State, String)> {
        let Self { question, detail, .. } = self;
        let fate = "Kubernetes deletes such an object, unless something refuses that";
        match self.asked.1 {
            OwnerState::Present(_) => None,
            OwnerState::Unknown(_) => {
                Some((State::Unknown, format!("it refers to {question}, which could not be looked up: {detail}")))
            }
            _ if detail.is_empty() => {
                Some((State::Ownerless, format!("dangling reference: there is no {question}. {fate}")))
            }
            _ => Some((State::Ownerless, format!("dangling reference to {question}: {detail}. {fate}"))),
        }
    }

    pub fn row(&self) -> [String; 3] {
        [self.question.clone(), self.answer.to_owned(), self.detail.clone()]
    }
}
