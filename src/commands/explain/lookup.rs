//! One lookup of an owner, as `explain` shows it.

use serde::Serialize;

use crate::api::TypeRef;
use crate::commands::common::preview::Preview;
use crate::inventory::Scope;
use crate::ownership::decide::{OwnerQuery, OwnerState, State};
use crate::util::text;

#[derive(Serialize)]
pub struct Lookup {
    question: String,
    answer: &'static str,
    detail: String,
    #[serde(skip)]
    state: OwnerState,
}

impl Lookup {
    pub async fn new(query: &OwnerQuery, state: OwnerState, preview: &Preview) -> Self {
        let detail = match &state {
            OwnerState::Present(found) => found.what.clone(),
            OwnerState::Unknown(failure) => failure.reason.clone(),
            OwnerState::Mismatch => "one exists, but with other values".to_owned(),
            OwnerState::Absent => elsewhere(query, preview).await.unwrap_or_default(),
        };
        Self { question: query.to_string(), answer: state.word(), detail, state }
    }

    /// For the lookup of an owner reference: the object's state and the reason, unless the owner is present.
    pub fn dangling(&self) -> Option<(State, String)> {
        let Self { question, detail, .. } = self;
        let fate = "Kubernetes deletes such an object, unless something refuses that";
        match self.state {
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

/// An owner that is absent may only be in another namespace. None too if that cannot be listed.
async fn elsewhere(query: &OwnerQuery, Preview { cluster, mapper, .. }: &Preview) -> Option<String> {
    let (resource, name, uid) = match query {
        OwnerQuery::Named { kind, name, .. } => (mapper.resolve(kind), name, None),
        OwnerQuery::Declared { spelling, name, .. } => (mapper.spelled(spelling), name, None),
        OwnerQuery::Exact { owner, .. } => {
            (mapper.resolve(&TypeRef::new(&owner.api_version, &owner.kind)), &owner.name, Some(&owner.uid))
        }
        _ => return None,
    };
    let resource = resource.ok().filter(|_| text::is_plain(name))?;
    let mut found = cluster.metas(resource, &Scope::all().named(name)).await.ok()?;
    found.retain(|found| uid.is_none_or(|uid| found.uid == *uid));
    let namespaces = text::some_of(found.iter().map(|found| &found.namespace), 3, found.len());
    let which = if uid.is_some() { "it is" } else { "one of that name is" };
    (!found.is_empty())
        .then(|| format!("{which} in namespace {namespaces}, and a reference cannot point into another namespace"))
}
