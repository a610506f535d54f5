//! The `Ready` condition of rules and policies.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::util::text;

/// One aspect of an object's state.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Always `Ready`.
    pub r#type: String,
    /// `True` or `False`.
    pub status: String,
    /// `Active`, `Invalid`, `KindNotServed` or `Halted`.
    pub reason: String,
    /// The reason, in words.
    pub message: String,
    /// When `status` last changed.
    #[schemars(with = "String")]
    pub last_transition_time: Timestamp,
}

/// A condition stores it as text, so that the reason of a later version does not make the status unreadable.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Readiness {
    Active,
    Invalid,
    KindNotServed,
    Halted,
}

impl Readiness {
    /// The time of the last transition is taken from `before`.
    pub fn conditions(self, before: &[Condition], message: &str, now: Timestamp) -> Vec<Condition> {
        let status = if self == Self::Active { "True" } else { "False" };
        let since =
            before.iter().find(|condition| condition.status == status).map(|condition| condition.last_transition_time);
        vec![Condition {
            r#type: "Ready".to_owned(),
            status: status.to_owned(),
            reason: format!("{self:?}"),
            message: text::excerpt(message, 2000),
            last_transition_time: since.unwrap_or_else(|| Timestamp::from_second(now.as_second()).unwrap_or(now)),
        }]
    }

    pub fn is_in(self, condition: &Condition) -> bool {
        condition.reason == format!("{self:?}")
    }
}
