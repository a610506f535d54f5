//! The objects in a manifest, as people save it: YAML or JSON, in any usual encoding, in lists or not.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytes;
use serde_json::Value;

use super::syntax::{self, Repeats};
use crate::api::builtin::{TypeMeta, view};

const MAX_FILE_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub struct Document {
    pub object: Value,
    /// Each key that it repeats, such as `spec.mode`, with the value that was lost.
    pub repeats: Vec<(String, Value)>,
}

/// With lists unpacked and empty documents dropped.
pub fn read(source: impl Read) -> Result<Vec<Document>, String> {
    let mut bytes = Vec::new();
    let mut limited = DecodeReaderBytes::new(source).take(MAX_FILE_BYTES as u64 + 1);
    if limited.read_to_end(&mut bytes).map_err(|error| error.to_string())? > MAX_FILE_BYTES {
        return Err(format!(
            "it is larger than the limit of {} MiB; split it into several files",
            MAX_FILE_BYTES >> 20
        ));
    }
    // Files joined with `cat` have a byte order mark at the start of each.
    let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n");
    let mut documents = Vec::new();
    for (value, repeats) in syntax::parse(&text)? {
        unpack(value, "", &repeats, &mut documents);
    }
    Ok(documents)
}

fn unpack(mut value: Value, path: &str, repeats: &Repeats, documents: &mut Vec<Document>) {
    let (TypeMeta { kind }, api_version) = (view(&value), value.get("apiVersion").cloned().unwrap_or_default());
    if let Some(kind) = kind.strip_suffix("List")
        && let Some(items) = value.get_mut("items")
    {
        // The API server leaves both out of the items of a ConfigMapList, and the like.
        for item in items.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            let lacks = |key| item.get(key).and_then(Value::as_str).is_none_or(str::is_empty);
            if !kind.is_empty() && lacks("apiVersion") && lacks("kind") {
                item.insert("apiVersion".to_owned(), api_version.clone());
                item.insert("kind".to_owned(), kind.into());
            }
        }
        let (path, first) = (format!("{path}.items"), documents.len());
        unpack(items.take(), &path, repeats, documents);
        if let Some((lost, document)) = repeats.get(&path).zip(documents.get_mut(first)) {
            document.repeats.push(("items".to_owned(), lost.clone()));
        }
        return;
    }
    match value {
        Value::Null => {}
        Value::Array(items) => {
            for (index, item) in items.into_iter().enumerate() {
                unpack(item, &format!("{path}[{index}]"), repeats, documents);
            }
        }
        object => {
            let prefix = format!("{path}.");
            let own = repeats.range(prefix.clone()..);
            let own = own.map_while(|(path, lost)| Some((path.strip_prefix(&prefix)?.to_owned(), lost.clone())));
            documents.push(Document { object, repeats: own.collect() });
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn objects(bytes: &[u8]) -> Vec<Value> {
        read(bytes).unwrap().into_iter().map(|document| document.object).collect()
    }

    #[test]
    fn every_usual_form_reads_the_same() {
        let clean = "kind: A\nnote: é\n---\nkind: B\n";
        let utf16 = |unit: fn(u16) -> [u8; 2], text: &str| text.encode_utf16().flat_map(unit).collect::<Vec<u8>>();
        let forms: [Vec<u8>; 14] = [
            clean.into(),
            clean.replace('\n', "\r\n").into(),
            format!("\u{feff}{clean}").into(),
            clean.replace("kind: B", "\u{feff}kind: B").into(),
            clean.replace("---", "...\n---").into(),
            format!("{}{clean}---\n", "---\n# Source: empty.yaml\n".repeat(5000)).into(),
            format!("{}{clean}", "# a long licence\n".repeat(100)).into(),
            [b"# caf\xe9\n", clean.as_bytes()].concat(),
            utf16(u16::to_le_bytes, &format!("\u{feff}{clean}")),
            utf16(u16::to_be_bytes, &format!("\u{feff}{clean}")),
            "kind: List\nitems: [{kind: A, note: é}, {kind: B}]".into(),
            "{\n\t\"kind\": \"A\", \"note\": \"\\u00e9\"}\n{\"kind\": \"B\"}".into(),
            "{\"kind\": \"A\", \"note\": \"é\"}\n---\n{\"kind\": \"B\"}".into(),
            r#"[{"kind": "A", "note": "é"}, {"kind": "B"}]"#.into(),
        ];
        for (index, form) in forms.iter().enumerate() {
            assert_eq!(objects(form), [json!({"kind": "A", "note": "é"}), json!({"kind": "B"})], "form {index}");
        }
    }

    #[test]
    fn an_item_takes_the_type_of_its_list_only_if_it_has_none_at_all() {
        for (kind, item, wanted) in [
            ("ConfigMapList", json!({}), json!({"apiVersion": "v1", "kind": "ConfigMap"})),
            ("ConfigMapList", json!({"kind": "Secret"}), json!({"kind": "Secret"})),
            ("ConfigMapList", json!({"apiVersion": "v2"}), json!({"apiVersion": "v2"})),
            ("List", json!({}), json!({})),
        ] {
            let list = json!({"apiVersion": "v1", "kind": kind, "items": [item]}).to_string();
            assert_eq!(objects(list.as_bytes()), [wanted], "{list}");
        }
    }

    #[test]
    fn a_repeated_key_is_charged_to_its_own_object() {
        let documents =
            read(&b"kind: List\nitems: [{a: 1}, {b: {c: 1, c: 2}}, {a: 1}]\n---\n{d: 3, d: 4}"[..]).unwrap();
        let repeats: Vec<_> = documents.iter().map(|document| &document.repeats).collect();
        assert_eq!(json!(repeats), json!([[], [["b.c", 1]], [], [["d", 3]]]));
    }

    #[test]
    fn a_source_without_end_is_refused() {
        assert!(read(std::io::repeat(b' ')).unwrap_err().contains("larger than the limit of 64 MiB"));
    }
}
