//! What a rule makes of one object, and what is to be done to it.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::{Edit, RuleMatch};
use crate::api::Meta;
use crate::ownership::decide::rules::Rule;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Ownerless,
    Unknown,
    Owned,
    LeftAlone,
    NotJudged,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Nothing,
    Write(Box<Edit>),
    Delete,
}

#[derive(Clone, Debug)]
pub struct Decision {
    pub rule: Option<Arc<Rule>>,
    pub state: State,
    /// For people: who owns it, and when it will go or why not.
    pub why: String,
    pub action: Action,
    /// When the collector may delete it.
    pub due: Option<Timestamp>,
}

impl Decision {
    pub fn new(matched: Option<&RuleMatch>, state: State, why: impl Into<String>) -> Self {
        let rule = matched.map(|matched| matched.rule.clone());
        Self { rule, state, why: why.into(), action: Action::Nothing, due: None }
    }

    /// An edit that would change nothing is dropped.
    pub fn writing(self, edit: Option<Edit>, object: &Meta) -> Self {
        let change = edit.filter(|edit| !edit.patch(object).0.is_empty());
        Self { action: change.map_or(Action::Nothing, |edit| Action::Write(Box::new(edit))), ..self }
    }
}
