//! Manifests as people save them: YAML or JSON, in any usual encoding, in lists or not.

use serde::Deserialize;
use serde_json::Value;

use crate::api::builtin::{TypeMeta, view};
use crate::util::text;

pub const MAX_FILE_BYTES: usize = 4 << 20;
const MAX_DOCUMENTS: usize = 4096;

/// The objects in a file, with lists unpacked and empty documents dropped.
pub fn read(bytes: &[u8]) -> Result<Vec<Value>, String> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(format!("the file is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20));
    }
    let source = decode(bytes)?;
    let mut objects = Vec::new();
    for document in as_json(&source).map_or_else(|| as_yaml(&source), Ok)? {
        unpack(document, &mut objects);
    }
    Ok(objects)
}

/// JSON is read as such because YAML refuses some of it: tabs, and several objects in a row.
fn as_json(source: &str) -> Option<Vec<Value>> {
    let stream = serde_json::Deserializer::from_str(source).into_iter::<Unique>();
    let all: Option<Vec<_>> = stream.take(MAX_DOCUMENTS + 1).map(|value| Some(value.ok()?.0)).collect();
    all.filter(|all| all.len() <= MAX_DOCUMENTS)
}

fn as_yaml(source: &str) -> Result<Vec<Value>, String> {
    // No snippet: a file given by mistake may hold a Secret.
    let options = serde_saphyr::options! {
        with_snippet: false,
        budget: serde_saphyr::budget! { max_documents: MAX_DOCUMENTS, max_total_scalar_bytes: 4 * MAX_FILE_BYTES },
    };
    serde_saphyr::from_multiple_with_options(source, options)
        .map_err(|error| format!("not valid YAML: {}", text::excerpt(&error.to_string(), 300)))
}

fn decode(bytes: &[u8]) -> Result<String, String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks::<2>();
        let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
        let text = String::from_utf16(&units).ok().filter(|_| odd.is_empty());
        text.ok_or_else(|| "the file starts as UTF-16 but is not".to_owned())
    };
    let source = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            let line = bytes[..error.utf8_error().valid_up_to()].split(|byte| *byte == b'\n').count();
            format!("line {line} is not UTF-8; save the file as UTF-8")
        })?,
    };
    // Files joined with `cat` have a byte order mark at the start of each.
    Ok(source.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n"))
}

fn unpack(mut document: Value, objects: &mut Vec<Value>) {
    if view::<TypeMeta>(&document).kind.ends_with("List")
        && let Some(items) = document.get_mut("items")
    {
        document = items.take();
    }
    match document {
        Value::Null => {}
        Value::Array(items) => items.into_iter().for_each(|item| unpack(item, objects)),
        object => objects.push(object),
    }
}

/// JSON with no repeated key. The YAML reader then names the repeat.
struct Unique(Value);

impl<'de> Deserialize<'de> for Unique {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let raw = <&serde_json::value::RawValue>::deserialize(input)?.get();
        let value: Value = serde_json::from_str(raw).map_err(serde::de::Error::custom)?;
        // Outside strings, each key has one colon; a repeated key's colon is lost with it.
        let is_unique = colons(raw) == colons(&value.to_string());
        if is_unique { Ok(Self(value)) } else { Err(serde::de::Error::custom("a key is repeated")) }
    }
}

fn colons(json: &str) -> usize {
    let unescaped = json.replace(r"\\", "").replace(r#"\""#, "");
    unescaped.split('"').step_by(2).map(|outside| outside.matches(':').count()).sum()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_usual_form_reads_the_same() {
        let clean = "kind: A\nnote: é\n---\nkind: B\n";
        let utf16 = |unit: fn(u16) -> [u8; 2], text: &str| text.encode_utf16().flat_map(unit).collect::<Vec<u8>>();
        let forms: [Vec<u8>; 11] = [
            clean.into(),
            clean.replace('\n', "\r\n").into(),
            format!("\u{feff}{clean}").into(),
            clean.replace("kind: B", "\u{feff}kind: B").into(),
            format!("---\n# nothing\n---\n{clean}---\n").into(),
            utf16(u16::to_le_bytes, &format!("\u{feff}{clean}")),
            utf16(u16::to_be_bytes, &format!("\u{feff}{clean}")),
            utf16(u16::to_le_bytes, clean),
            "kind: List\nitems: [{kind: A, note: é}, {kind: B}]".into(),
            "{\n\t\"kind\": \"A\", \"note\": \"\\u00e9\"}\n{\"kind\": \"B\"}".into(),
            r#"[{"kind": "A", "note": "é"}, {"kind": "B"}]"#.into(),
        ];
        for (index, form) in forms.iter().enumerate() {
            assert_eq!(read(form).unwrap(), [json!({"kind": "A", "note": "é"}), json!({"kind": "B"})], "form {index}");
        }
    }

    #[test]
    fn what_cannot_be_read_names_its_cause() {
        let laughs = (1..12).fold("a0: &a0 [x, x, x, x]\n".to_owned(), |yaml, n| {
            format!("{yaml}a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", "))
        });
        for (bytes, cause) in [
            (b"a: 1\nb: \xe9\n".to_vec(), "line 2 is not UTF-8"),
            (b"a: 1\na: 2\n".to_vec(), "duplicate"),
            (br#"{"a": "\":", "a": 2}"#.to_vec(), "duplicate"),
            (vec![b' '; MAX_FILE_BYTES + 1], "larger than the limit"),
            ("[".repeat(10_000).into(), "not valid YAML"),
            (laughs.into(), "not valid YAML"),
        ] {
            let error = read(&bytes).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
