//! Paths into an object, such as `spec.policies[]`.

use serde_json::Value;

use super::text;

const MAX_STEPS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FieldPath(Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Step {
    Field(String),
    Each,
}

impl FieldPath {
    pub fn parse(source: &str) -> Result<Self, String> {
        let mut steps = Vec::new();
        for segment in source.split('.') {
            let field = segment.trim_end_matches("[]");
            if field.is_empty() || !field.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
                let source = text::quoted(source);
                return Err(format!("{source} is not a path such as spec.policies[] or spec.target.name"));
            }
            steps.push(Step::Field(field.to_owned()));
            steps.extend(std::iter::repeat_n(Step::Each, (segment.len() - field.len()) / 2));
            if steps.len() > MAX_STEPS {
                return Err(format!("the path has more than {MAX_STEPS} steps"));
            }
        }
        Ok(Self(steps))
    }

    /// The non-empty strings at this path.
    pub fn strings<'a>(&self, object: &'a Value) -> Vec<&'a str> {
        self.values(object).filter_map(Value::as_str).filter(|name| !name.is_empty()).collect()
    }

    /// Whether a string, number or boolean at this path is spelled as `wanted`.
    pub fn has(&self, object: &Value, wanted: &str) -> bool {
        self.values(object).any(|value| match value {
            Value::String(text) => text == wanted,
            Value::Number(_) | Value::Bool(_) => wanted.parse::<Value>().is_ok_and(|parsed| parsed == *value),
            _ => false,
        })
    }

    /// A list at the end of the path counts as its items.
    pub fn values<'a>(&self, object: &'a Value) -> impl Iterator<Item = &'a Value> {
        let mut found = vec![object];
        for step in &self.0 {
            found = match step {
                Step::Field(name) => found.into_iter().filter_map(|value| value.get(name)).collect(),
                Step::Each => found.into_iter().filter_map(Value::as_array).flatten().collect(),
            };
        }
        found.into_iter().flat_map(one_or_many)
    }
}

/// Drops every field that is on none of the paths.
pub fn retain(object: &mut Value, paths: &[&FieldPath]) {
    retain_steps(object, &paths.iter().map(|path| path.0.as_slice()).collect::<Vec<_>>());
}

fn retain_steps(value: &mut Value, paths: &[&[Step]]) {
    let after = |step: &Step| -> Vec<&[Step]> {
        paths.iter().filter_map(|path| path.strip_prefix(std::slice::from_ref(step))).collect()
    };
    match value {
        _ if paths.iter().any(|path| path.is_empty()) => {}
        Value::Object(fields) => {
            let kept = std::mem::take(fields).into_iter().filter_map(|(key, mut child)| {
                let rest = after(&Step::Field(key.clone()));
                retain_steps(&mut child, &rest);
                (!rest.is_empty()).then_some((key, child))
            });
            *fields = kept.collect();
        }
        Value::Array(items) => items.iter_mut().for_each(|item| retain_steps(item, &after(&Step::Each))),
        _ => {}
    }
}

pub fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Calls `visit` with every field at any depth.
pub fn each_field<'a>(value: &'a Value, visit: &mut impl FnMut(&'a str, &'a Value)) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, child)| {
            visit(key, child);
            each_field(child, visit);
        }),
        Value::Array(items) => items.iter().for_each(|item| each_field(item, visit)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::parse;

    #[test]
    fn follows_fields_and_lists() {
        let object: Value = parse("{spec: {one: a, many: [b, c, 1], nested: [{to: d}, {}, {to: ''}]}}");
        for (path, expected) in [
            ("spec.one", vec!["a"]),
            ("spec.many[]", vec!["b", "c"]),
            ("spec.many", vec!["b", "c"]),
            ("spec.nested[].to", vec!["d"]),
            ("spec.one[]", vec![]),
            ("spec.none.x", vec![]),
        ] {
            assert_eq!(FieldPath::parse(path).unwrap().strings(&object), expected, "{path}");
        }
    }

    #[test]
    fn retains_only_what_the_paths_lead_to() {
        let mut object: Value = parse("{spec: {one: [a], big: b, nested: [{to: c, big: d}]}, status: {}}");
        let paths = ["spec.one", "spec.nested[].to"].map(|path| FieldPath::parse(path).unwrap());
        retain(&mut object, &paths.each_ref());
        assert_eq!(object, parse::<Value>("{spec: {one: [a], nested: [{to: c}]}}"));
    }

    #[test]
    fn refuses_other_syntaxes() {
        for path in ["", ".spec", "spec.", "spec.a[0]", "spec.a[*]", "$.spec", "[]"] {
            assert!(FieldPath::parse(path).unwrap_err().contains("is not a path"), "{path}");
        }
    }
}
