//! The copy that `collect.saveFor` keeps of a deleted object: a Secret in Orderly's namespace.
//!
//! An annotation says what it holds, so that copies can be listed without reading any. Its one key holds the
//! object as gzipped JSON. Users store these, so the format may only gain fields.

use std::io::{Read, Write};
use std::sync::Arc;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Dependent, Rule};
use crate::api::{GroupKind, Meta, Resource, keys};
use crate::util::{duration, text};

const DATA_KEY: &str = "object.json.gz";

/// The API server's limit on the data of a Secret.
const MAX_BYTES: usize = 1 << 20;
/// The API server's limit on a request, with room for JSON's escapes.
const MAX_UNPACKED_BYTES: u64 = 16 << 20;
/// Each copy counts for at least this much, so that the limit on their size bounds their number too.
const LEAST_CHARGE: usize = 8 << 10;

/// What a copy holds.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Saved {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub rule: String,
    #[serde(rename = "savedAt")]
    pub at: Timestamp,
    pub expires_at: Timestamp,
    pub bytes: usize,
}

impl Saved {
    /// None unless this is the metadata of a copy.
    pub fn of(copy: &Meta) -> Option<Self> {
        let saved: Self = serde_json::from_str(copy.annotation(keys::SAVED_OBJECT)?).ok()?;
        // Only what bears its own name is ever deleted as an expired copy.
        (copy.labels.contains_key(keys::SAVED) && copy.name == copy_name(&saved.uid)).then_some(saved)
    }

    pub fn is_of(&self, object: &Meta) -> bool {
        self.uid == object.uid && self.resource_version == object.resource_version
    }

    /// How much of the store it takes.
    pub fn charge(&self) -> usize {
        self.bytes.max(LEAST_CHARGE)
    }
}

pub fn copy_name(uid: &str) -> String {
    format!("orderly-saved-{}", text::digest(uid))
}

/// The rule that wants a copy of the object for longest. A reference outlasts its rule's match and mode, so the
/// rule that set it counts too.
pub fn saving_rule(dependent: &Dependent<'_>) -> Option<Arc<Rule>> {
    let rules = dependent.acting().into_iter().map(|matched| &matched.rule).chain(dependent.recorded_rule());
    rules.filter(|rule| rule.save_for.is_some()).max_by_key(|rule| rule.save_for).cloned()
}

/// None if the object does not fit in a Secret.
pub fn pack(
    resource: &Resource,
    meta: &Meta,
    mut object: Value,
    rule: &Rule,
    now: Timestamp,
) -> Option<(Saved, Secret)> {
    json_patch::merge(&mut object, &json!({"metadata": {"managedFields": null}}));
    let mut zipped = GzEncoder::new(Vec::new(), Compression::default());
    zipped.write_all(object.to_string().as_bytes()).ok()?;
    let data = zipped.finish().ok().filter(|data| data.len() <= MAX_BYTES)?;
    let saved = Saved {
        api_version: resource.api_version(),
        kind: resource.kind.kind.clone(),
        namespace: meta.namespace.clone(),
        name: meta.name.clone(),
        uid: meta.uid.clone(),
        resource_version: meta.resource_version.clone(),
        rule: rule.name.to_string(),
        at: now,
        expires_at: duration::after(now, rule.save_for.unwrap_or_default()),
        bytes: data.len(),
    };
    let metadata = ObjectMeta {
        name: Some(copy_name(&meta.uid)),
        labels: Some([(keys::SAVED.to_owned(), "true".to_owned())].into()),
        annotations: Some([(keys::SAVED_OBJECT.to_owned(), json!(saved).to_string())].into()),
        ..ObjectMeta::default()
    };
    let data = Some([(DATA_KEY.to_owned(), ByteString(data))].into());
    let type_ = Some(keys::SAVED_OBJECT.to_owned());
    Some((saved, Secret { metadata, data, type_, immutable: Some(true), string_data: None }))
}

/// The object to create. None if the copy is damaged, or holds another object than it says.
pub fn unpack(saved: &Saved, copy: &Secret) -> Option<Value> {
    let mut text = Vec::new();
    GzDecoder::new(&*copy.data.as_ref()?.get(DATA_KEY)?.0).take(MAX_UNPACKED_BYTES).read_to_end(&mut text).ok()?;
    let mut object: Value = serde_json::from_slice(&text).ok()?;
    let meta = Meta::of(&object).filter(|meta| (&meta.namespace, &meta.name) == (&saved.namespace, &saved.name))?;
    let kind = GroupKind::of(&saved.api_version, &saved.kind);
    // Its owner is gone, and so perhaps is whatever would remove a finalizer.
    let mut patches = vec![json!({"status": null, "metadata": {
        "uid": null, "resourceVersion": null, "generation": null, "creationTimestamp": null,
        "ownerReferences": null, "finalizers": null, "deletionTimestamp": null, "deletionGracePeriodSeconds": null,
        "labels": {keys::HELD: null},
        "annotations": {keys::RULE: null, keys::REFERENCE: null, keys::TRACKING: null, keys::HELD_FOR: null, keys::KEEP: "true"},
    }})];
    if kind.is("batch", "Job") {
        // It has run once, and a migration must not run again unasked.
        patches.push(json!({"spec": {"suspend": true}}));
        if object.pointer("/spec/manualSelector") != Some(&Value::Bool(true)) {
            let labels = json!({"labels": {"controller-uid": null, "batch.kubernetes.io/controller-uid": null}});
            patches.push(json!({"metadata": labels, "spec": {"selector": null, "template": {"metadata": labels}}}));
        }
    } else if kind.is("", "PersistentVolumeClaim") {
        // With these, Kubernetes would call the claim lost, and never bind it again.
        let bound = json!({"pv.kubernetes.io/bind-completed": null, "pv.kubernetes.io/bound-by-controller": null});
        patches.push(json!({"metadata": {"annotations": bound}}));
    } else if kind.is("", "Service") && object.pointer("/spec/clusterIP").is_some_and(|address| address != "None") {
        // Another Service may have its address by now.
        patches.push(json!({"spec": {"clusterIP": null, "clusterIPs": null}}));
    }
    for patch in &patches {
        json_patch::merge(&mut object, patch);
    }
    (meta.uid == saved.uid).then_some(object)
}

#[cfg(test)]
mod tests {
    use data_encoding::BASE64;

    use super::*;
    use crate::api::fixtures::parse as yaml;
    use crate::ownership::decide::fixtures::rule;

    fn packed(resource: &Resource, object: Value) -> Option<(Saved, Secret)> {
        let rule = rule("r", "{match: {kinds: [SECRET]}, owners: [{usedBy: {}}], collect: {saveFor: 7d}}");
        pack(resource, &Meta::of(&object).unwrap(), object, &rule, Timestamp::UNIX_EPOCH)
    }

    fn secrets() -> Resource {
        Resource::new("v1", "Secret", "secrets", true)
    }

    #[test]
    fn an_object_comes_back_kept_and_without_its_owner() {
        let object = yaml(
            "{data: {key: c2VjcmV0}, metadata: {name: a, namespace: b, uid: u, resourceVersion: '7', finalizers: [a.io/b],
              ownerReferences: [{uid: o}], labels: {app: x}, annotations: {note: mine, orderly.dev/rule: r}}}",
        );
        let (saved, copy) = packed(&secrets(), object).unwrap();

        assert_eq!(saved.expires_at.to_string(), "1970-01-08T00:00:00Z");
        assert_eq!(Saved::of(&copy.metadata.clone().into()), Some(saved.clone()));
        assert!(!json!(copy.metadata).to_string().contains("c2VjcmV0"));
        let metadata = "{name: a, namespace: b, labels: {app: x}, annotations: {note: mine, orderly.dev/keep: 'true'}}";
        assert_eq!(unpack(&saved, &copy), Some(yaml(&format!("{{data: {{key: c2VjcmV0}}, metadata: {metadata}}}"))));
        assert_eq!(unpack(&Saved { name: "other".into(), ..saved }, &copy), None);
    }

    #[test]
    fn only_data_that_does_not_compress_can_be_too_large() {
        let of = |data: Vec<u8>| json!({"metadata": {"name": "a"}, "data": {"key": BASE64.encode(&data)}});
        let random = |bytes: usize| {
            let mut data = vec![0; bytes];
            fastrand::Rng::with_seed(1).fill(&mut data);
            data
        };
        assert!(packed(&secrets(), of(vec![b'x'; MAX_BYTES])).is_some());
        assert!(packed(&secrets(), of(random(1_000_000))).is_some());
        assert!(packed(&secrets(), of(random(MAX_BYTES))).is_none());
    }

    #[test]
    fn a_service_gets_a_new_address_unless_it_is_headless() {
        for (address, restored) in [("10.0.0.7", Value::Null), ("None", json!("None"))] {
            let service = json!({"metadata": {"name": "a"}, "spec": {"clusterIP": address}});
            let (saved, copy) = packed(&Resource::new("v1", "Service", "services", true), service).unwrap();
            assert_eq!(unpack(&saved, &copy).unwrap()["spec"]["clusterIP"], restored);
        }
    }
}
