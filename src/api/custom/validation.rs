//! Why a rule or a policy can never work: the field and the reason.

use std::fmt;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::util::{duration, text};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FieldError {
    pub field: String,
    pub reason: String,
}

/// Everything that is wrong with one object, so that one round of edits can mend it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FieldErrors(pub Vec<FieldError>);

impl FieldErrors {
    pub fn one(field: &str, reason: impl Into<String>) -> Self {
        Self(vec![FieldError { field: field.to_owned(), reason: reason.into() }])
    }

    pub fn add(&mut self, field: &str, reason: impl Into<String>) {
        self.0.push(FieldError { field: text::excerpt(field, 200), reason: reason.into() });
    }

    pub fn require(&mut self, holds: bool, field: &str, reason: &str) -> bool {
        if !holds {
            self.add(field, reason);
        }
        holds
    }

    pub fn at_most(&mut self, count: usize, limit: usize, field: &str) -> bool {
        self.require(count <= limit, field, &format!("has {count} entries; the limit is {limit}"))
    }

    pub fn check<T>(&mut self, field: &str, result: Result<T, String>) -> Option<T> {
        result.map_err(|reason| self.add(field, reason)).ok()
    }

    pub fn key(&mut self, field: &str, key: &str) {
        self.require(text::is_key(key), field, &format!("{} is not a valid key", text::quoted(key)));
    }

    pub fn kind(&mut self, field: &str, kind: &str) {
        let reason = format!("{} is not a kind such as Secret or Job", text::quoted(kind));
        self.require(text::is_kind(kind), field, &reason);
    }

    pub fn duration(&mut self, field: &str, text: Option<&str>) -> Option<Duration> {
        self.check(field, duration::parse(text?))
    }

    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.field, self.reason)
    }
}

impl fmt::Display for FieldErrors {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all: Vec<String> = self.0.iter().take(10).map(FieldError::to_string).collect();
        out.write_str(&all.join("; "))
    }
}

/// Reads an object's `spec` strictly: a misspelt field is a problem, not a default.
pub fn parse_spec<T: DeserializeOwned>(object: &Value) -> Result<T, FieldErrors> {
    let spec = object.get("spec").filter(|spec| !spec.is_null());
    let mut spec = spec.ok_or_else(|| FieldErrors::one("spec", "is missing"))?.clone();
    drop_nulls(&mut spec);
    serde_path_to_error::deserialize(spec).map_err(|error| {
        let path = error.path().to_string();
        let field = if path == "." { "spec".to_owned() } else { format!("spec.{}", text::excerpt(&path, 200)) };
        FieldErrors::one(&field, text::excerpt(&error.inner().to_string(), 400))
    })
}

/// The API server drops keys whose value is null, so `orderly check` must too.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
