//! The part of any object that Orderly reads.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};

use super::keys;

pub type Labels = BTreeMap<String, String>;

/// An object's metadata. It never holds the value of `last-applied-configuration`, which can repeat a Secret's data.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct Meta {
    pub name: String,
    pub generate_name: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    /// Empty while a CREATE is being mutated.
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    #[serde(deserialize_with = "nullable")]
    pub labels: Labels,
    #[serde(deserialize_with = "annotations")]
    pub annotations: Labels,
    #[serde(deserialize_with = "nullable")]
    pub owner_references: Vec<OwnerRef>,
    #[serde(deserialize_with = "nullable")]
    pub finalizers: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    pub managed_fields: Vec<FieldManager>,
}

/// One entry of `managedFields`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct FieldManager {
    pub manager: String,
    /// The UIDs in the owner references that this manager wrote.
    #[serde(rename = "fieldsV1", deserialize_with = "managed_references")]
    pub references: Vec<String>,
}

/// Reads keys of the form `k:{"uid":"…"}` under `f:metadata.f:ownerReferences`, and skips all other fields.
fn managed_references<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    #[derive(Default, Deserialize)]
    struct Fields {
        #[serde(rename = "f:metadata", default)]
        metadata: MetadataFields,
    }
    #[derive(Default, Deserialize)]
    #[expect(clippy::zero_sized_map_values, reason = "in JSON it is a map")]
    struct MetadataFields {
        #[serde(rename = "f:ownerReferences", default)]
        references: BTreeMap<String, IgnoredAny>,
    }
    let keys = nullable::<D, Fields>(input)?.metadata.references.into_keys();
    Ok(keys.filter_map(|key| Some(serde_json::from_str::<OwnerRef>(key.strip_prefix("k:")?).ok()?.uid)).collect())
}

/// Any object, with everything but its version and its metadata skipped unread.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PartialObjectMetadata {
    pub api_version: String,
    pub metadata: Meta,
}

impl Meta {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn controller(&self) -> Option<&OwnerRef> {
        self.owner_references.iter().find(|owner| owner.controller == Some(true))
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|name| name == finalizer)
    }

    /// The field managers that wrote the reference to this owner.
    pub fn managers_of<'a>(&'a self, owner: &'a OwnerRef) -> impl Iterator<Item = &'a str> {
        self.managed_fields.iter().filter(|entry| entry.references.contains(&owner.uid)).map(|entry| &*entry.manager)
    }

    /// The name of a whole object, even if the rest of its metadata cannot be read.
    pub fn name_of(object: &serde_json::Value) -> &str {
        object.pointer("/metadata/name").and_then(serde_json::Value::as_str).unwrap_or_default()
    }

    /// The metadata of a whole object.
    pub fn of(object: &serde_json::Value) -> Option<Self> {
        Self::deserialize(object.get("metadata")?).ok()
    }
}

impl From<ObjectMeta> for Meta {
    fn from(meta: ObjectMeta) -> Self {
        let owners = meta.owner_references.into_iter().flatten().map(|owner| OwnerRef {
            api_version: owner.api_version,
            kind: owner.kind,
            name: owner.name,
            uid: owner.uid,
            controller: owner.controller,
            block_owner_deletion: owner.block_owner_deletion,
        });
        let managers = meta.managed_fields.into_iter().flatten().map(|entry| FieldManager {
            manager: entry.manager.unwrap_or_default(),
            references: entry.fields_v1.and_then(|fields| managed_references(fields.0).ok()).unwrap_or_default(),
        });
        Self {
            name: meta.name.unwrap_or_default(),
            generate_name: meta.generate_name.unwrap_or_default(),
            namespace: meta.namespace.unwrap_or_default(),
            uid: meta.uid.unwrap_or_default(),
            resource_version: meta.resource_version.unwrap_or_default(),
            generation: meta.generation.unwrap_or_default(),
            creation_timestamp: meta.creation_timestamp.map(|time| time.0),
            deletion_timestamp: meta.deletion_timestamp.map(|time| time.0),
            labels: meta.labels.unwrap_or_default(),
            annotations: redacted(meta.annotations.unwrap_or_default()),
            owner_references: owners.collect(),
            finalizers: meta.finalizers.unwrap_or_default(),
            managed_fields: managers.collect(),
        }
    }
}

/// Go writes an empty list or map as `null`.
pub fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

fn annotations<'de, D: Deserializer<'de>>(input: D) -> Result<Labels, D::Error> {
    nullable(input).map(redacted)
}

/// The key stays, so that a patch knows that the map exists and does not replace it.
fn redacted(mut annotations: Labels) -> Labels {
    if let Some(value) = annotations.get_mut(keys::LAST_APPLIED) {
        *value = String::new();
    }
    annotations
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq, Hash)]
#[serde(rename_all = "camelCase", default)]
pub struct OwnerRef {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    // These two are only read. To set either would need rights that the object's creator may lack.
    #[serde(skip_serializing)]
    pub controller: Option<bool>,
    #[serde(skip_serializing)]
    pub block_owner_deletion: Option<bool>,
}

impl OwnerRef {
    /// Orderly sets neither `controller` nor `blockOwnerDeletion`, so a reference with either is somebody else's.
    pub fn is_plain(&self) -> bool {
        self.controller != Some(true) && self.block_owner_deletion != Some(true)
    }

    pub fn group_kind(&self) -> GroupKind {
        GroupKind::of(&self.api_version, &self.kind)
    }
}

impl fmt::Display for OwnerRef {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.kind, self.name)
    }
}

/// A kind, in whatever version.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[serde(default)]
pub struct GroupKind {
    pub group: String,
    pub kind: String,
}

impl GroupKind {
    pub fn new(group: &str, kind: &str) -> Self {
        Self { group: group.to_owned(), kind: kind.to_owned() }
    }

    pub fn of(api_version: &str, kind: &str) -> Self {
        Self::new(api_version.split_once('/').map_or("", |(group, _)| group), kind)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    pub fn is_any(&self, kinds: &[(&str, &str)]) -> bool {
        kinds.iter().any(|(group, kind)| self.is(group, kind))
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group.as_str() {
            "" => out.write_str(&self.kind),
            group => write!(out, "{}.{group}", self.kind),
        }
    }
}
