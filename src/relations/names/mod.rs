//! The one walk that finds the names in an object. A reader chooses the least `Certainty` that it accepts.

pub mod credentials;
pub mod fields;
pub mod objects;

use std::rc::Rc;

use serde_json::{Map, Value};

pub use self::fields::Nameable;
use crate::api::GroupKind;
pub use crate::api::details::Certainty;
use crate::util::text;

/// A name has at most 253 bytes, and its namespace 63.
pub const MAX_BYTES: usize = 320;

/// A string that is, or may be, the name of another object.
pub struct Reference<'a> {
    /// The evidence. For `secretRef: {name: a}` it is `secretRef`.
    pub field: &'a str,
    pub name: &'a str,
    pub certainty: Certainty,
    pub form: Form,
    /// The built-in kind that its `kind` gives, or else its field.
    pub known: Option<&'static Nameable>,
    /// The `kind` beside it, which is its own only in `Form::Object`.
    pub kind: Option<&'a str>,
    /// Every namespace that is given beside it. Shared, since one map can hold thousands of strings.
    pub namespaces: Rc<[&'a str]>,
    beside: &'a Map<String, Value>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// `field: {name: a}`.
    Object,
    /// `field: a`.
    String,
    /// One of the object's own labels.
    Label,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Root,
    Labels,
    /// The fields directly in `spec`.
    Spec,
    WithinSpec,
    /// Such as the status and the annotations.
    Other,
}

/// Goes by field names at any depth, so that one walk covers every volume type, template and custom resource.
pub fn in_object<'a>(kind: &GroupKind, object: &'a Value, least: Certainty) -> Vec<Reference<'a>> {
    let mut walk = Walk { is_volume: kind.is("", "PersistentVolume"), least, found: Vec::new() };
    walk.fields(object, "", Part::Root);
    walk.fields(object.pointer("/metadata/labels").unwrap_or_default(), "", Part::Labels);
    walk.fields(object.pointer("/metadata/annotations").unwrap_or_default(), "", Part::Other);
    walk.found
}

struct Walk<'a> {
    is_volume: bool,
    least: Certainty,
    found: Vec<Reference<'a>>,
}

impl<'a> Walk<'a> {
    /// `parent` is the field that holds the object.
    fn fields(&mut self, object: &'a Value, parent: &'a str, part: Part) {
        let Value::Object(beside) = object else { return };
        let kind = text_in(beside, "kind").filter(|_| part != Part::Root);
        let namespaces = beside.iter().filter(|(key, _)| is_namespace_field(key));
        let namespaces: Rc<[&str]> = namespaces.filter_map(|(_, value)| value.as_str()).collect();
        for (key, value) in beside {
            let inner = match (part, key.as_str()) {
                (Part::Root, "metadata") => continue,
                // It says who uses the volume, not what the volume uses.
                (Part::Spec, "claimRef") if self.is_volume => continue,
                (Part::Root, "spec") => Part::Spec,
                (Part::Spec | Part::WithinSpec, _) => Part::WithinSpec,
                _ => Part::Other,
            };
            let (field, form) = match part {
                Part::Labels => (key.as_str(), Form::Label),
                Part::WithinSpec | Part::Other if key == "name" => (parent, Form::Object),
                _ => (key.as_str(), Form::String),
            };
            // Only a single string says much by being directly in the spec.
            let part = if part == Part::Spec && value.is_array() { inner } else { part };
            each_item(value, &mut |item| match item {
                Value::String(name) if name.len() <= MAX_BYTES => {
                    let (certainty, known) = judge(part, field, name, form, kind);
                    if certainty >= self.least {
                        let namespaces = namespaces.clone();
                        self.found.push(Reference { field, name, certainty, form, known, kind, namespaces, beside });
                    }
                }
                _ => self.fields(item, key, inner),
            });
        }
    }
}

fn each_item<'a>(value: &'a Value, visit: &mut impl FnMut(&'a Value)) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| each_item(item, visit)),
        _ => visit(value),
    }
}

fn judge(
    part: Part,
    field: &str,
    name: &str,
    form: Form,
    kind: Option<&str>,
) -> (Certainty, Option<&'static Nameable>) {
    let is_object = form == Form::Object;
    let known = match kind.filter(|_| is_object) {
        Some(kind) => Nameable::called(kind).map(|known| (known, true)),
        None => Nameable::by_field(field),
    };
    let certainty = match part {
        Part::Root | Part::Other => Certainty::Possible,
        _ if is_object && is_ref(field) && text::is_object_name(name) => Certainty::Ref,
        _ if !text::is_domain(name) => Certainty::Possible,
        // Such as `strimzi.io/cluster`.
        Part::Labels if field.contains('/') => Certainty::Likely,
        Part::Labels => Certainty::Possible,
        _ if known.is_some_and(|(_, is_name)| is_name || is_object) => Certainty::WellKnown,
        _ if is_object || is_ref(field) || field.ends_with("Name") || field.ends_with("Names") => Certainty::Likely,
        Part::Spec => Certainty::Likely,
        Part::WithinSpec => Certainty::Possible,
    };
    (certainty, known.map(|(known, _)| known))
}

impl<'a> Reference<'a> {
    /// The kind that it states.
    pub fn own_kind(&self) -> Option<&'a str> {
        self.kind.filter(|_| self.form == Form::Object)
    }

    /// The likeliest one: `secretNamespace` beside `secretName`, or else `namespace`.
    pub fn namespace(&self) -> Option<&'a str> {
        let stem = self.field.strip_suffix("Name").filter(|_| self.form == Form::String);
        stem.and_then(|stem| text_in(self.beside, &format!("{stem}Namespace"))).or(text_in(self.beside, "namespace"))
    }

    pub fn is_optional(&self) -> bool {
        self.beside.get("optional") == Some(&Value::Bool(true))
    }
}

/// Those of the candidates whose kind a reference means, by its `kind` or else by its field's name. False if it
/// could mean any.
pub fn meant<T: Copy>(candidates: Vec<(T, &GroupKind)>, field: &str, kind: Option<&str>) -> (Vec<T>, bool) {
    let of_kind = |fits: &dyn Fn(&str) -> bool| -> Vec<T> {
        candidates.iter().filter(|(_, kind)| fits(&kind.kind.to_lowercase())).map(|(it, _)| *it).collect()
    };
    // KEDA's default.
    if let Some(kind) = kind.or((field == "scaleTargetRef").then_some("Deployment")) {
        return (of_kind(&|candidate| candidate.eq_ignore_ascii_case(kind)), true);
    }
    let stem = ["Ref", "Refs", "Name", "Names", "-name"].iter().find_map(|suffix| field.strip_suffix(suffix));
    let (has_suffix, stem) = (stem.is_some(), stem.unwrap_or(field).to_lowercase().replace('-', ""));
    let stem = stem.replace("pvc", "persistentvolumeclaim");
    // The table does not have the last word: an `externalSecretRef` names an ExternalSecret.
    let known = Nameable::by_field(field).map_or("", |(known, _)| known.kind);
    let exact = of_kind(&|kind| stem.ends_with(kind) || kind.eq_ignore_ascii_case(known));
    if !exact.is_empty() {
        return (exact, true);
    }
    let hinted = of_kind(&|kind| stem.contains(kind) || kind.ends_with(&stem));
    if hinted.is_empty() && has_suffix && !Nameable::is_hinted_by(&stem) {
        (candidates.into_iter().map(|(it, _)| it).collect(), false)
    } else {
        (hinted, true)
    }
}

pub fn is_ref(field: &str) -> bool {
    field.ends_with("Ref") || field.ends_with("Refs")
}

pub fn is_namespace_field(field: &str) -> bool {
    field.ends_with("namespace") || field.ends_with("Namespace")
}

fn text_in<'a>(fields: &'a Map<String, Value>, key: &str) -> Option<&'a str> {
    fields.get(key)?.as_str().filter(|text| !text.is_empty())
}
