//! Validates a rule or a policy.

use serde_json::Value;

use crate::api::{FieldErrors, Meta, keys};
use crate::ownership::decide::Rule;
use crate::relations::Policy;
use crate::util::text;

/// What a document turned out to be.
pub enum Checked {
    Rule(Box<Rule>),
    Policy,
    /// Some other Kubernetes object.
    Foreign,
}

/// The one check behind both `orderly check` and the validating webhook.
pub fn check(object: &Value) -> Result<Checked, FieldErrors> {
    let field = |name: &str| {
        object[name].as_str().ok_or_else(|| FieldErrors::one(name, "is missing; this is not a Kubernetes object"))
    };
    let (api_version, kind) = (field("apiVersion")?, field("kind")?);
    if !api_version.starts_with(keys::GROUP) && !["OwnershipRule", "TeardownPolicy"].contains(&kind) {
        return Ok(Checked::Foreign);
    }
    let mut problems = FieldErrors::default();
    problems.require(api_version == keys::API_VERSION, "apiVersion", &format!("must be {}", keys::API_VERSION));
    let name = Meta::name_of(object);
    let why = "must be a name of lower-case letters, digits, '-' and '.'";
    problems.require(text::is_domain(name), "metadata.name", why);
    for key in object.as_object().into_iter().flat_map(serde_json::Map::keys) {
        let is_known = ["apiVersion", "kind", "metadata", "spec", "status"].contains(&key.as_str());
        problems.require(is_known, key, "unknown field; is its indentation right?");
    }
    let checked = match kind {
        "OwnershipRule" => Rule::compile(object).map(|rule| Checked::Rule(Box::new(rule))),
        "TeardownPolicy" => Policy::compile(object).map(|_| Checked::Policy),
        _ => Err(FieldErrors::one("kind", "must be OwnershipRule or TeardownPolicy")),
    };
    match checked {
        Ok(checked) => problems.or(checked),
        Err(more) => Err(FieldErrors([problems.0, more.0].concat())),
    }
}
