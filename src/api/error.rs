//! How a call to the API server can fail. No error holds any part of an object.

use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use super::resource::Resource;
use crate::util::text;

/// These mark an error as coming from admission. Each contains a space, so no object's name can match.
const ADMISSION_WORDS: [&str; 4] =
    ["admission webhook ", "calling webhook ", "conversion webhook ", "ValidatingAdmissionPolicy '"];

const FAILED_CALL: &str = "failed to call webhook";

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.message)]
    Status(Box<Status>),
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error("the API server did not answer in time")]
    TimedOut,
    #[error("the API server's answer cannot be read: {0}")]
    Unreadable(String),
    /// An access review said so, of a request that was therefore not sent.
    #[error("{0}")]
    NotAllowed(String),
    /// Discovery does not show the kind, so no request was sent.
    #[error("{0}")]
    Undiscovered(String),
    #[error("{0}")]
    Impossible(&'static str),
}

/// A kind that could not be listed. What it holds is unknown, and must never pass for nothing.
#[derive(Clone, Debug)]
pub struct Unlisted {
    pub resource: Arc<Resource>,
    pub error: Error,
}

impl Unlisted {
    /// For a kind whose APIService is down.
    pub fn stale(resource: Resource) -> Self {
        Self { resource: Arc::new(resource), error: Error::Undiscovered("its APIService is down".to_owned()) }
    }

    pub fn is_forbidden(&self) -> bool {
        self.error.is_forbidden()
    }
}

impl Serialize for Unlisted {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_map([("resource", self.resource.qualified()), ("reason", self.error.to_string())])
    }
}

/// The API server's refusal.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub code: u16,
    pub reason: String,
    pub message: String,
    details: Option<Details>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Details {
    name: String,
}

impl Error {
    pub const PANICKED: Self = Self::Impossible("it met an internal error");

    pub fn refused(code: u16, body: &[u8], is_about_secret: bool) -> Self {
        let mut status: Status = serde_json::from_slice(body).unwrap_or_default();
        status.code = code;
        if is_about_secret {
            status.message = without_quotations(&status);
        }
        if status.message.is_empty() {
            status.message = format!("the API server answered with status {code}");
        }
        status.message = text::excerpt(&status.message, 1000);
        Self::Status(Box::new(status))
    }

    /// serde's messages quote the value that they choke on, so only the place is kept.
    pub fn unreadable(error: &serde_json::Error) -> Self {
        Self::Unreadable(format!("{:?} error at column {}", error.classify(), error.column()))
    }

    pub fn code(&self) -> Option<u16> {
        if let Self::Status(status) = self { Some(status.code) } else { None }
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// The caller lacks a right.
    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403) && !self.is_from_admission()
    }

    /// The caller's rights or credentials are gone, which no retry will mend.
    pub fn is_lasting(&self) -> bool {
        self.is_forbidden() || self.code() == Some(401)
    }

    /// A 404 for a kind that is not served looks the same, except that it names no object.
    pub fn is_not_found(&self, name: &str) -> bool {
        matches!(self, Self::Status(status) if status.code == 404 && status.details.as_ref().is_some_and(|details| details.name == name))
    }

    /// The API server rejected the request itself. Failed authentication, timeouts and throttling do not count.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::NotAllowed(_))
            || (matches!(self.code(), Some(400..=499)) && !matches!(self.code(), Some(401 | 408 | 429)))
    }

    /// The API server is busy or unwell, so the same call may well succeed in a moment.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::TimedOut) || matches!(self.code(), Some(429 | 500..=599))
    }

    /// The object was changed or removed after it was read, so the decision must be made again.
    pub fn is_stale_write(&self) -> bool {
        matches!(self.code(), Some(404 | 409)) && !self.is_from_admission()
    }

    pub fn is_from_admission(&self) -> bool {
        matches!(self, Self::Status(status) if ADMISSION_WORDS.iter().any(|word| status.message.contains(word)))
    }
}

/// A failed patch can quote the whole patched object, and an admission policy can say anything.
fn without_quotations(status: &Status) -> String {
    let denials = ["denied the request", "denied request"];
    let denial = denials.iter().find_map(|words| Some(status.message.find(words)? + words.len()));
    // Unless the call itself failed, what follows is the body of the webhook's answer.
    let failure = status.message.split_once(FAILED_CALL).filter(|(_, cause)| !cause.starts_with(": Post \""));
    match denial.into_iter().chain(failure.map(|(start, _)| start.len() + FAILED_CALL.len())).min() {
        Some(end) => status.message[..end].to_owned(),
        None if matches!(status.code, 400 | 422) => "the API server found the request for a Secret invalid".to_owned(),
        None => status.message.clone(),
    }
}

/// The innermost cause: hyper's outermost one says only "client error".
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_404_that_names_the_object_means_absent() {
        assert!(Error::refused(404, br#"{"details": {"name": "a"}}"#, false).is_not_found("a"));
        for body in [r#"{"details": {}}"#, r#"{"details": {"name": "b"}}"#, "404 page not found"] {
            assert!(!Error::refused(404, body.as_bytes(), false).is_not_found("a"), "{body}");
        }
    }

    #[test]
    fn a_refusal_about_a_secret_quotes_nothing() {
        let cases = [(422, "patch: Invalid value: MARKER"), (403, "admission webhook x denied the request: MARKER")];
        for (code, message) in cases {
            let body = serde_json::json!({"message": message}).to_string();
            assert!(Error::refused(code, body.as_bytes(), false).to_string().contains("MARKER"));
            assert!(!Error::refused(code, body.as_bytes(), true).to_string().contains("MARKER"));
        }
    }
}
