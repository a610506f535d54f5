//! Kubernetes objects as JSON values.

use serde_json::Value;

/// One or more objects: a JSON value, or YAML text.
pub trait Manifest {
    fn documents(&self) -> Vec<Value>;

    #[track_caller]
    fn document(&self) -> Value {
        let [document] = self.documents().try_into().expect("exactly one document");
        document
    }
}

impl Manifest for Value {
    fn documents(&self) -> Vec<Value> {
        self.as_array().cloned().unwrap_or_else(|| vec![self.clone()])
    }
}

impl Manifest for str {
    fn documents(&self) -> Vec<Value> {
        let text = dedent(self);
        let documents: Vec<Value> =
            serde_saphyr::from_multiple(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
        documents.into_iter().filter(|document| !document.is_null()).collect()
    }
}

impl Manifest for String {
    fn documents(&self) -> Vec<Value> {
        self.as_str().documents()
    }
}

impl<M: Manifest + ?Sized> Manifest for &M {
    fn documents(&self) -> Vec<Value> {
        (**self).documents()
    }
}

/// Removes the indentation that a string literal has from its source file.
///
/// Text may begin right after the quote, with the other lines aligned to it, unless its only
/// top-level key opens a block: begin that one on a new line.
fn dedent(text: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let rest = text.lines().skip(1).filter(|line| !line.trim().is_empty());
    let margin = rest.map(indent).min().unwrap_or(0);
    text.lines().map(|line| &line[indent(line).min(margin)..]).collect::<Vec<_>>().join("\n") + "\n"
}

/// Parses one YAML document.
#[track_caller]
pub fn yaml(text: &str) -> Value {
    text.document()
}

/// `base` with a JSON merge patch applied.
#[track_caller]
pub fn merged(mut base: Value, patch: impl Manifest) -> Value {
    json_patch::merge(&mut base, &patch.document());
    base
}

/// Short ways to read an object. What is missing reads as empty.
pub trait Object {
    /// The string at a JSON pointer.
    fn text(&self, pointer: &str) -> &str;

    /// The array at a JSON pointer.
    fn items(&self, pointer: &str) -> &[Value];

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    /// `Kind/name`.
    fn id(&self) -> String {
        format!("{}/{}", self.text("/kind"), self.name())
    }

    fn phase(&self) -> &str {
        self.text("/status/phase")
    }

    fn label(&self, key: &str) -> &str {
        self.text(&format!("/metadata/labels/{}", key.replace('/', "~1")))
    }

    fn annotation(&self, key: &str) -> &str {
        self.text(&format!("/metadata/annotations/{}", key.replace('/', "~1")))
    }

    fn is_deleting(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    fn finalizers(&self) -> Vec<&str> {
        self.items("/metadata/finalizers").iter().filter_map(Value::as_str).collect()
    }

    /// `Kind/name` of each owner reference.
    fn owners(&self) -> Vec<String> {
        let id = |owner: &Value| format!("{}/{}", owner.text("/kind"), owner.text("/name"));
        self.items("/metadata/ownerReferences").iter().map(id).collect()
    }

    /// An owner reference to this object.
    fn reference(&self) -> Value {
        serde_json::json!({
            "apiVersion": self.text("/apiVersion"),
            "kind": self.text("/kind"),
            "name": self.name(),
            "uid": self.uid(),
        })
    }

    /// The status condition of this type, or null.
    fn condition(&self, kind: &str) -> &Value {
        self.items("/status/conditions").iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
    }
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }
}
