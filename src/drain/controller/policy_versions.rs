//! Which namespaces a change of the TeardownPolicies can affect.

use std::collections::HashMap;

use serde_json::Value;

use crate::api::builtin::{spec_of, view};
use crate::api::{Meta, Selector};

/// Each policy's selector, by its UID and generation.
#[derive(Default)]
pub struct PolicyVersions(HashMap<(String, i64), Selector>);

impl PolicyVersions {
    /// Gives the selectors of the versions that have come or gone since the last call.
    pub fn update<'a>(&mut self, policies: impl Iterator<Item = &'a Value>) -> Vec<Selector> {
        let version = |policy: &Value| {
            let meta = Meta::of(policy)?;
            Some(((meta.uid, meta.generation), spec_of(policy).get("namespaceSelector").map(view).unwrap_or_default()))
        };
        let before = std::mem::replace(&mut self.0, policies.filter_map(version).collect());
        let gone = before.iter().filter(|(key, _)| !self.0.contains_key(key));
        let new = self.0.iter().filter(|(key, _)| !before.contains_key(key));
        gone.chain(new).map(|(_, selector)| selector.clone()).collect()
    }
}
