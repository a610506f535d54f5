//! Turns YAML or JSON into the values that kubectl makes of it.
//!
//! The YAML crate's own values differ from kubectl's in ways that can change an object's name: it lets a key win over
//! a later `<<`, and loses the text of `1234e567`. So it only parses, and the tree is put together here.

use std::collections::{BTreeMap, HashSet};
use std::fmt::{self, Write};

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::{DuplicateKeyPolicy, Error, MergeKeyPolicy, NonFiniteFloatPolicy, Span, Spanned};

use crate::util::text;

const MAX_DEPTH: usize = 128;
const MAX_NODES: usize = 10_000_000;

/// What aliases may add to a file. It is what stops a small file from growing without end.
const MAX_ALIASED_NODES: usize = 500_000;
const MAX_EXPANDED_BYTES: usize = 256 << 20;

/// By the path of each repeated key, such as `.items[0].kind`, the first value that it had.
pub type Repeats = BTreeMap<String, Value>;

/// Each document that is not empty. Of a repeated key, the last value counts.
pub fn parse(source: &str) -> Result<Vec<(Value, Repeats)>, String> {
    // YAML refuses some JSON: tabs, and several objects in a row.
    let json: Result<Vec<Node>, _> = serde_json::Deserializer::from_str(source).into_iter().collect();
    let documents = json.or_else(|_| parse_yaml(source))?.into_iter().map(|node| {
        let mut builder = Builder { source, path: String::new(), repeats: Repeats::new() };
        Ok((builder.value(node)?, builder.repeats))
    });
    documents.collect()
}

fn parse_yaml(source: &str) -> Result<Vec<Node>, String> {
    let options = serde_saphyr::options! {
        // The file may hold a Secret.
        with_snippet: false,
        emit_comments: false,
        null_as_string: true,
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_NODES },
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: MAX_EXPANDED_BYTES,
            max_events: usize::MAX,
            max_documents: usize::MAX,
            max_aliases: usize::MAX,
            max_anchors: MAX_ALIASED_NODES,
            max_recorded_anchor_events: MAX_ALIASED_NODES,
            enforce_alias_anchor_ratio: false,
        },
    };
    let documents: Vec<Spanned<Node>> = serde_saphyr::from_multiple_with_options(source, options).map_err(explain)?;
    // YAML also starts a document after `...`, or after a lone carriage return and `---`. kubectl drops such a one.
    for [before, next] in documents.array_windows().map(|pair| pair.each_ref().map(|document| document.defined)) {
        let between = source.get(start_of(before.span())..start_of(next.span())).unwrap_or_default();
        if !between.contains("\n---") {
            let line = next.line();
            return Err(format!("kubectl would not read the document at line {line}: no line feed and --- precede it"));
        }
    }
    Ok(documents.into_iter().map(|document| document.value).collect())
}

fn explain(error: Error) -> String {
    match error {
        Error::AliasError { error, .. } => explain(*error),
        Error::Budget { location, .. } | Error::AliasReplayLimitExceeded { location, .. } => format!(
            "line {} passes a limit: {MAX_DEPTH} levels, {MAX_NODES} values, {MAX_ALIASED_NODES} values \
             from aliases, or {} MiB with aliases filled in",
            location.line(),
            MAX_EXPANDED_BYTES >> 20
        ),
        error => format!("not valid YAML: {}", text::excerpt(&error.to_string(), 300)),
    }
}

fn start_of(span: Span) -> usize {
    span.byte_offset().and_then(|offset| offset.try_into().ok()).unwrap_or_default()
}

/// A value as it was written.
enum Node {
    Scalar(Value),
    /// Too large to be a number, so it is the text at this place.
    Overflow(Span),
    List(Vec<Self>),
    Map(Vec<(Key, Self)>),
}

enum Key {
    Name(String),
    /// `<<`, without quotes.
    Merge,
}

struct Builder<'a> {
    source: &'a str,
    path: String,
    repeats: Repeats,
}

impl Builder<'_> {
    fn value(&mut self, node: Node) -> Result<Value, String> {
        Ok(match node {
            Node::Scalar(value) => value,
            Node::Overflow(span) => {
                let length = span.byte_len().and_then(|length| length.try_into().ok()).unwrap_or_default();
                self.source.get(start_of(span)..).and_then(|rest| rest.get(..length)).into()
            }
            Node::List(items) => {
                let items = items.into_iter().enumerate();
                items.map(|(index, item)| self.child(format_args!("[{index}]"), item)).collect::<Result<_, _>>()?
            }
            Node::Map(entries) => self.map(entries)?.into(),
        })
    }

    fn child(&mut self, step: fmt::Arguments<'_>, node: Node) -> Result<Value, String> {
        let length = self.path.len();
        self.path.write_fmt(step).map_err(|error| error.to_string())?;
        let value = self.value(node);
        self.path.truncate(length);
        value
    }

    fn map(&mut self, entries: Vec<(Key, Node)>) -> Result<Map<String, Value>, String> {
        let (mut map, mut merged) = (Map::new(), HashSet::new());
        for (key, node) in entries {
            let Key::Name(name) = key else {
                for (name, value) in self.merge(node)? {
                    merged.insert(name.clone());
                    map.insert(name, value);
                }
                continue;
            };
            let value = self.child(format_args!(".{name}"), node)?;
            // Replacing a merged key is what `<<` is for.
            let is_merged = merged.remove(&name);
            if let Some(first) = map.remove(&name).filter(|_| !is_merged) {
                let start = &self.path[..self.path.floor_char_boundary(300)];
                self.repeats.entry(format!("{start}.{name}")).or_insert(first);
            }
            map.insert(name, value);
        }
        Ok(map)
    }

    /// Of several maps, the first wins.
    fn merge(&mut self, node: Node) -> Result<Map<String, Value>, String> {
        let mut all = Map::new();
        for source in (if let Node::List(sources) = node { sources } else { vec![node] }).into_iter().rev() {
            let Node::Map(entries) = source else {
                return Err("not valid YAML: << takes a map, or a list of maps".to_owned());
            };
            all.extend(self.map(entries)?);
        }
        Ok(all)
    }
}

impl From<Spanned<Self>> for Node {
    fn from(node: Spanned<Self>) -> Self {
        if let Self::Overflow(_) = node.value { Self::Overflow(node.defined.span()) } else { node.value }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        Ok(Node::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        Ok(Node::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        Ok(Node::Scalar(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        Ok(if value.is_finite() { Node::Scalar(value.into()) } else { Node::Overflow(Span::default()) })
    }

    fn visit_str<E>(self, value: &str) -> Result<Node, E> {
        Ok(Node::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = input.next_element::<Spanned<Node>>()? {
            items.push(item.into());
        }
        Ok(Node::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Node, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = input.next_entry::<Spanned<String>, Spanned<Node>>()? {
            let is_merge = key.value == "<<" && key.defined.span().len() == 2;
            entries.push((if is_merge { Key::Merge } else { Key::Name(key.value) }, value.into()));
        }
        Ok(Node::Map(entries))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_ambiguous_reads_as_it_does_for_kubectl() {
        for (source, value, repeated) in [
            ("{a: 1, a: 2}", json!({"a": 2}), &[".a"][..]),
            ("m: {a: 1}\nm: {b: 2}", json!({"m": {"b": 2}}), &[".m"]),
            (r#"{"l": [{"a": "\":", "a": 2}]}"#, json!({"l": [{"a": 2}]}), &[".l[0].a"]),
            ("{a: 1, <<: {a: 2}}", json!({"a": 2}), &[]),
            ("{a: 1, !!merge <<: {a: 2}}", json!({"a": 2}), &[]),
            ("{<<: {a: 2}, a: 1}", json!({"a": 1}), &[]),
            ("{<<: {a: 2}, a: 1, a: 3}", json!({"a": 3}), &[".a"]),
            ("{<<: [{a: 1}, {a: 2, b: 2}]}", json!({"a": 1, "b": 2}), &[]),
            ("{<<: {a: 1}, <<: {a: 2}}", json!({"a": 2}), &[]),
            ("{<<: {a: 1, a: 2}}", json!({"a": 2}), &[".a"]),
            ("{a: 1, '<<': {a: 2}}", json!({"a": 1, "<<": {"a": 2}}), &[]),
            (r#"{"a": 1, "<<": {"a": 2}}"#, json!({"a": 1, "<<": {"a": 2}}), &[]),
            ("[&m {a: 1, <<: {a: 2}}, *m]", json!([{"a": 2}, {"a": 2}]), &[]),
            ("é: 1234e567 # a commit", json!({"é": "1234e567"}), &[]),
            ("[&n 1e999, *n, &m {a: 2e999}, *m]", json!(["1e999", "1e999", {"a": "2e999"}, {"a": "2e999"}]), &[]),
            ("[inf, nan, 2024-01-01, 12e3, no, ~]", json!(["inf", "nan", "2024-01-01", 12e3, false, null]), &[]),
            ("{1: a, b: !custom c, d: !!binary ZQ==}", json!({"1": "a", "b": "c", "d": "e"}), &[]),
        ] {
            let [(found, repeats)] = &parse(source).unwrap()[..] else { panic!("{source}") };
            assert_eq!(*found, value, "{source}");
            assert_eq!(repeats.keys().collect::<Vec<_>>(), repeated, "{source}");
        }
    }

    #[test]
    fn a_refusal_names_its_cause_and_quotes_no_value() {
        let laughs = (1..12).fold("a0: &a0 [x, x, x, x]\n".to_owned(), |yaml, n| {
            format!("{yaml}a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", "))
        });
        for (source, cause) in [
            ("a: 1\n...\nb: hunter2\n", "the document at line 3"),
            ("a: 1\r---\rb: hunter2\r", "the document at line 3"),
            ("<<: hunter2", "<< takes a map"),
            ("a: 1\nb: *hunter2", "line 2"),
            ("a: 1\nb: !!int hunter2", "line 2"),
            ("a: 1\nb: 'hunter2", "line 2"),
            (&"[".repeat(10_000), "not valid YAML"),
            (&laughs, "passes a limit"),
        ] {
            let error = parse(source).unwrap_err();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }
}
