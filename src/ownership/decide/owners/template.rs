//! Templates such as `$(job)-$(label:app)`.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::{Meta, keys};
use crate::util::text;

const MAX_LENGTH: usize = 1024;

/// What a rule's patterns captured, by the name of the group.
pub type Captures = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct Template(Vec<Part>);

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Name,
    Namespace,
    Label(String),
    Annotation(String),
    Capture(String),
}

/// What a template is filled from.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    pub object: &'a Meta,
    pub captures: &'a Captures,
}

impl Template {
    /// `captures` holds the names of the rule's groups.
    pub fn parse(source: &str, captures: &BTreeSet<String>) -> Result<Self, String> {
        if source.is_empty() || source.len() > MAX_LENGTH {
            return Err(format!("must be 1 to {MAX_LENGTH} bytes long"));
        }
        let mut parts = Vec::new();
        let mut rest = source;
        while let Some((literal, tail)) = rest.split_once("$(") {
            let (variable, tail) = tail.split_once(')').ok_or("a $( is never closed")?;
            parts.extend([Part::Text(literal.to_owned()), Part::variable(variable, captures)?]);
            rest = tail;
        }
        parts.push(Part::Text(rest.to_owned()));
        Ok(Self(parts))
    }

    /// None if a value is missing or empty.
    pub fn fill(&self, values: Values<'_>) -> Option<String> {
        self.fill_with(values, |value| Some(value.to_owned()))
    }

    /// Each value stays inside its own path segment or query value.
    pub fn fill_url(&self, values: Values<'_>) -> Option<String> {
        // Many servers decode %2F before they route, so a slash is refused, not encoded.
        let is_safe = |value: &str| !value.contains(['/', '\\']) && !value.bytes().all(|byte| byte == b'.');
        self.fill_with(values, |value| is_safe(value).then(|| text::url_encoded(value).to_string()))
    }

    /// The text between the variables.
    pub fn literals(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| if let Part::Text(literal) = part { Some(literal.as_str()) } else { None })
    }

    /// The result with every variable replaced by `x`, to check the literal parts.
    pub fn sample(&self) -> String {
        self.0.iter().map(|part| if let Part::Text(literal) = part { literal } else { "x" }).collect()
    }

    fn fill_with(&self, values: Values<'_>, escape: impl Fn(&str) -> Option<String>) -> Option<String> {
        let mut filled = String::new();
        for part in &self.0 {
            let value = match part {
                Part::Text(literal) => {
                    filled.push_str(literal);
                    continue;
                }
                Part::Name => values.object.name.as_str(),
                Part::Namespace => &values.object.namespace,
                Part::Label(key) => values.object.label(key)?,
                Part::Annotation(key) => values.object.annotation(key)?,
                Part::Capture(name) => values.captures.get(name)?,
            };
            if value.is_empty() || value.len() > MAX_LENGTH {
                return None;
            }
            filled.push_str(&escape(value)?);
        }
        Some(filled)
    }
}

impl Part {
    fn variable(variable: &str, captures: &BTreeSet<String>) -> Result<Self, String> {
        match variable.split_once(':') {
            Some(("annotation", keys::LAST_APPLIED)) => {
                Err(format!("{} can hold Secret data, and is never read", keys::LAST_APPLIED))
            }
            Some(("label" | "annotation", key)) if !text::is_key(key) => {
                Err(format!("{} is not a valid key", text::quoted(key)))
            }
            Some(("label", key)) => Ok(Self::Label(key.to_owned())),
            Some(("annotation", key)) => Ok(Self::Annotation(key.to_owned())),
            None if variable == "name" => Ok(Self::Name),
            None if variable == "namespace" => Ok(Self::Namespace),
            None if captures.contains(variable) => Ok(Self::Capture(variable.to_owned())),
            _ => {
                let groups = captures.iter().map(String::as_str);
                let known: Vec<String> = groups
                    .chain(["name", "namespace", "label:KEY", "annotation:KEY"])
                    .map(|name| format!("$({name})"))
                    .collect();
                Err(format!("unknown capture {}; this rule has {}", text::quoted(variable), known.join(", ")))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::parse;

    fn filled(source: &str, fill: fn(&Template, Values<'_>) -> Option<String>) -> Option<String> {
        let object: Meta = parse(
            "{name: s, namespace: team, labels: {app: web, blank: ''}, annotations: {a: '$(name) &', up: .., path: a/b}}",
        );
        let captures = [("job".to_owned(), "scan".to_owned())].into();
        let template = Template::parse(source, &["job".to_owned(), "unused".to_owned()].into()).unwrap();
        fill(&template, Values { object: &object, captures: &captures })
    }

    #[test]
    fn fills_every_variable_once() {
        let all = filled("$(job).$(name).$(namespace).$(label:app).$(annotation:a)", Template::fill);
        assert_eq!(all.unwrap(), "scan.s.team.web.$(name) &");
    }

    #[test]
    fn cannot_be_filled_from_what_is_missing_or_empty() {
        for source in ["$(unused)", "x$(label:blank)", "$(label:none)"] {
            assert_eq!(filled(source, Template::fill), None, "{source}");
        }
    }

    #[test]
    fn a_value_cannot_change_the_shape_of_a_url() {
        assert_eq!(filled("/x/$(annotation:a)/", Template::fill_url).unwrap(), "/x/%24%28name%29%20%26/");
        assert_eq!(filled("/x/$(annotation:up)/", Template::fill_url), None);
        assert_eq!(filled("/x/$(annotation:path)/", Template::fill_url), None);
    }
}
