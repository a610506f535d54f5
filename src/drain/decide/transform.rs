//! Cuts a listed object down to what a drain needs of it, as an informer's transform does.

use std::sync::Arc;

use k8s_openapi::api::core::v1::TypedObjectReference;
use serde::Deserialize;
use serde_json::Value;

use super::Policies;
use super::inventory::is_workload;
use crate::api::builtin::{CommonCondition, CommonStatus, spec_of, status_of, view};
use crate::api::details::{Details, Mention, Pods};
use crate::api::{Item, Labels, Meta, Resource, keys};
use crate::util::field_path::{self, each_field, one_or_many};
use crate::util::text;

/// How many names that are not in a `…Ref` are kept of one object.
const MAX_NAMES: usize = 16;
const MAX_FIELD_BYTES: usize = 60;

pub fn metadata(resource: &Arc<Resource>, mut meta: Meta) -> Item {
    // Built anew, because an emptied map keeps its allocation.
    let only = |map: Labels, kept: &[&str]| map.into_iter().filter(|(key, _)| kept.contains(&key.as_str())).collect();
    meta.annotations = only(
        meta.annotations,
        &[keys::WAVE, keys::ABANDON_REQUEST, keys::PROTECT, keys::CASCADE, keys::HELM_RESOURCE_POLICY],
    );
    meta.labels = only(meta.labels, &[keys::CROSSPLANE_IN_USE, keys::TEARDOWN]);
    meta.managed_fields = Vec::new();
    Item::new(resource.clone(), meta, Value::Null)
}

pub fn whole(resource: &Arc<Resource>, mut object: Value, policies: &Policies) -> Option<Item> {
    let (meta, kind, spec) = (Meta::of(&object)?, &resource.kind, spec_of(&object));
    let selector = spec.get("selector").filter(|_| kind.is("", "Service"));
    let details = Details {
        mentions: if resource.is_custom() { mentions(spec, &meta) } else { Vec::new() },
        pods: is_workload(kind).then(|| Box::new(pods(&kind.kind, &object, &meta))),
        selector: selector.map(view).unwrap_or_default(),
        waits_on_purpose: resource.is_custom() && waits_on_purpose(&object, &meta),
    };
    let paths = policies.paths_in(kind);
    field_path::retain(&mut object, &paths);
    let body = if paths.is_empty() { Value::Null } else { object };
    Some(Item { body, details, ..metadata(resource, meta) })
}

/// As Cluster API says that it is paused, or waits for a lifecycle hook such as a backup.
fn waits_on_purpose(object: &Value, meta: &Meta) -> bool {
    let says_so = |condition: CommonCondition| {
        let reason = condition.reason.unwrap_or_default();
        (condition.r#type == "Paused" && condition.status == "True")
            || (reason.contains("Hook") && (reason.contains("Waiting") || reason.contains("Blocking")))
    };
    let is_hook =
        |key: &String| key.contains(".delete.hook.") || key.contains("before-delete.hook.") || key.ends_with("/paused");
    status_of::<CommonStatus>(object).conditions().any(says_so)
        || spec_of(object).get("paused") == Some(&Value::Bool(true))
        || meta.annotations.iter().any(|(key, value)| is_hook(key) && value != "false")
}

fn mentions(spec: &Value, meta: &Meta) -> Vec<Mention> {
    let mention = |field: &str, name: &str, kind: &str, is_reference| Mention {
        field: text::excerpt(field, MAX_FIELD_BYTES).into(),
        name: name.into(),
        kind: text::excerpt(kind, 63).into(),
        is_reference,
    };
    let mut found = Vec::new();
    let mut names: Vec<(&str, &str)> = Vec::new();
    names.extend(spec.as_object().into_iter().flatten().filter_map(|(key, value)| Some((&**key, value.as_str()?))));
    // Such as `strimzi.io/cluster`.
    names.extend(meta.labels.iter().filter_map(|(key, value)| Some((key.split_once('/')?.1, &**value))));
    each_field(spec, &mut |key, value| {
        let is_reference = key.ends_with("Ref") || key.ends_with("Refs");
        for value in one_or_many(value) {
            if let Some(name) = value.as_str() {
                names.extend((is_reference || key.ends_with("Name") || key.ends_with("Names")).then_some((key, name)));
            } else if is_reference {
                let TypedObjectReference { kind, name, namespace, .. } = view(value);
                let is_local = namespace.is_none_or(|other| other.is_empty() || other == meta.namespace);
                found.extend((is_local && text::is_object_name(&name)).then(|| mention(key, &name, &kind, true)));
            } else {
                names.extend(value.get("name").and_then(Value::as_str).map(|name| (key, name)));
            }
        }
    });
    names.retain(|(_, name)| text::is_domain(name));
    // The likeliest to be names are kept.
    names.sort_by_key(|&(field, name)| (!field.contains("Ref"), !field.contains("Name"), field, name));
    names.dedup();
    found.extend(names.into_iter().take(MAX_NAMES).map(|(field, name)| mention(field, name, "", false)));
    found.sort();
    found.dedup();
    found.shrink_to_fit();
    found
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadSpec {
    replicas: Option<u32>,
    volume_claim_templates: Vec<Template>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    metadata: Meta,
}

fn pods(kind: &str, object: &Value, meta: &Meta) -> Pods {
    let templates = ["/spec/jobTemplate/spec/template", "/spec/template"];
    let template = templates.iter().find_map(|pointer| object.pointer(pointer)).unwrap_or(object);
    let WorkloadSpec { replicas, volume_claim_templates } = view(spec_of(object));
    let status: CommonStatus = status_of(object);
    let has_ended = match kind {
        "Pod" => status.phase == "Succeeded" || status.phase == "Failed",
        "Job" => status.is_true("Complete") || status.is_true("Failed"),
        _ => kind == "CronJob" || replicas == Some(0),
    };
    let account = spec_of(template).get("serviceAccountName").and_then(Value::as_str).filter(|name| !name.is_empty());
    let mut claims = Vec::new();
    each_field(spec_of(template), &mut |key, value| {
        claims.extend(value.as_str().filter(|_| key == "claimName").map(str::to_owned));
    });
    let prefix = |claim: &Template| format!("{}-{}-", claim.metadata.name, meta.name);
    Pods {
        labels: view::<Template>(template).metadata.labels,
        service_account: account.unwrap_or("default").to_owned(),
        claims,
        claim_prefixes: volume_claim_templates.iter().map(prefix).collect(),
        is_running: !has_ended,
    }
}

#[cfg(test)]
mod tests {
    use crate::drain::decide::tests::item;

    #[test]
    fn of_a_large_object_only_references_and_a_few_names_are_kept() {
        let fields: Vec<String> = (0..500).map(|n| format!("f{n}: {{name: n{n}, text: 'a b c'}}")).collect();
        let kept = item(&format!("A/a {{{}, zRef: {{name: z}}, zName: z}}", fields.join(", ")));
        let has = |field: &str| kept.details.mentions.iter().any(|mention| &*mention.field == field);
        assert!(kept.body.is_null() && has("zRef") && has("zName"));
        assert_eq!(kept.details.mentions.len(), 1 + super::MAX_NAMES);
    }

    #[test]
    fn a_workload_keeps_its_account_labels_and_claims() {
        let pods = item(
            "StatefulSet/db {replicas: 0, volumeClaimTemplates: [{metadata: {name: data}}], template: {metadata: {labels: {a: b}},
             spec: {serviceAccountName: me, volumes: [{persistentVolumeClaim: {claimName: logs}}]}}}",
        );
        let pods = pods.details.pods.unwrap();
        assert_eq!((pods.service_account.as_str(), pods.labels.len(), pods.is_running), ("me", 1, false));
        assert_eq!(["data-db-0", "logs", "data-other-0"].map(|claim| pods.mount(claim)), [true, true, false]);
    }
}
