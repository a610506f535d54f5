//! The CRDs, derived from the types.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::keys;
use super::policy::TeardownPolicy;
use super::rule::OwnershipRule;
use super::teardown::Teardown;

/// Raised with every change of schema, so that an old replica never takes the CRDs back.
pub const REVISION: u32 = 2;

const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema/properties";

pub fn all() -> [Value; 3] {
    let mut crds = [OwnershipRule::crd(), TeardownPolicy::crd(), Teardown::crd()].map(|crd| json!(crd));
    for crd in &mut crds {
        crd["metadata"]["annotations"] = json!({keys::SCHEMA_REVISION: REVISION.to_string()});
        let is_record = crd["spec"]["names"]["kind"] == "Teardown";
        let Some(schema) = crd.pointer_mut(SCHEMA) else { continue };
        walk(schema, &|node| {
            // The API server then drops a null, so that no reader meets one.
            node.remove("nullable");
            if let Some(Value::Array(choices)) = node.get_mut("enum") {
                choices.retain(|choice| !choice.is_null());
            }
            if node.get("default").is_some_and(|value| !is_meaningful_default(value)) {
                node.remove("default");
            }
        });
        if is_record {
            schema["spec"]["x-kubernetes-validations"] = immutable_fields();
        } else {
            // The API server would silently prune a misspelt field, and a lost selector widens a rule.
            walk(&mut schema["spec"], &|node| {
                if node.get("type").is_some_and(|kind| kind == "object")
                    && !node.get("additionalProperties").is_some_and(Value::is_object)
                {
                    node.remove("additionalProperties");
                    node.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
                }
            });
        }
    }
    crds
}

/// Empty defaults only clutter stored objects, and show as drift in GitOps tools.
fn is_meaningful_default(value: &Value) -> bool {
    value.as_str().is_some_and(|text| !text.is_empty()) || value.is_number()
}

/// Enforced by the API server itself, so it holds while Orderly is down.
fn immutable_fields() -> Value {
    json!([
        {"rule": "self.__namespace__ == oldSelf.__namespace__", "message": "spec.namespace cannot be edited"},
        {"rule": "self.requestedAt == oldSelf.requestedAt", "message": "spec.requestedAt cannot be edited"},
        {
            "rule": "has(self.requester) ? has(oldSelf.requester) && self.requester == oldSelf.requester : !has(oldSelf.requester)",
            "message": "spec.requester cannot be edited",
        },
        {
            "rule": "has(self.propagationPolicy) ? has(oldSelf.propagationPolicy) && self.propagationPolicy == oldSelf.propagationPolicy : !has(oldSelf.propagationPolicy)",
            "message": "spec.propagationPolicy cannot be edited",
        },
    ])
}

fn walk(node: &mut Value, visit: &impl Fn(&mut serde_json::Map<String, Value>)) {
    if let Value::Object(fields) = node {
        visit(fields);
        for child in fields.values_mut() {
            walk(child, visit);
        }
    }
}
