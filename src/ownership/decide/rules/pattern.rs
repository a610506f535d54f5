//! Regular expressions that match a whole value.

use regex::{Regex, RegexBuilder};
use regex_syntax::hir::Hir;
use regex_syntax::hir::literal::{ExtractKind, Extractor, Seq};

use crate::ownership::decide::owners::Captures;

const MAX_LENGTH: usize = 1024;
const MAX_COMPILED_BYTES: usize = 256 << 10;
const MAX_NESTING: u32 = 32;

#[derive(Clone, Debug)]
pub struct Pattern {
    regex: Regex,
    /// What every match starts with.
    pub prefix: String,
    /// What every match ends with.
    pub suffix: String,
}

impl Pattern {
    pub fn parse(source: &str) -> Result<Self, String> {
        if source.len() > MAX_LENGTH {
            return Err(format!("the pattern is {} bytes long; the limit is {MAX_LENGTH}", source.len()));
        }
        // Parsed alone first: `a)|(b` is valid once wrapped, and would escape its anchors.
        let parsed = regex_syntax::ParserBuilder::new().nest_limit(MAX_NESTING).build().parse(source);
        let hir = parsed.map_err(|error| format!("not a valid pattern: {}", describe(&error)))?;
        let build = |end: &str| {
            let anchored = format!(r"\A(?:{source}{end})\z");
            RegexBuilder::new(&anchored).size_limit(MAX_COMPILED_BYTES).dfa_size_limit(MAX_COMPILED_BYTES).build()
        };
        // Under `(?x)`, a last comment swallows the anchor unless its line ends.
        let regex = build("")
            .or_else(|error| if matches!(error, regex::Error::Syntax(_)) { build("\n") } else { Err(error) })
            .map_err(|_| "the pattern is too complex; use smaller repetition counts, or ASCII classes such as [a-z]")?;
        let prefix = edge(&hir, ExtractKind::Prefix, Seq::longest_common_prefix);
        let suffix = edge(&hir, ExtractKind::Suffix, Seq::longest_common_suffix);
        Ok(Self { regex, prefix, suffix })
    }

    pub fn capture_names(&self) -> impl Iterator<Item = &str> {
        self.regex.capture_names().flatten()
    }

    /// A cheap test that every match passes.
    pub fn could_match(&self, value: &str) -> bool {
        value.starts_with(&self.prefix) && value.ends_with(&self.suffix)
    }

    /// Adds the named groups that took part in the match, if there is one.
    pub fn capture(&self, value: &str, into: &mut Captures) -> bool {
        if !self.could_match(value) {
            return false;
        }
        if self.regex.captures_len() == 1 {
            return self.regex.is_match(value);
        }
        let Some(groups) = self.regex.captures(value) else { return false };
        let captured = |name: &str| Some((name.to_owned(), groups.name(name)?.as_str().to_owned()));
        into.extend(self.capture_names().filter_map(captured));
        true
    }
}

fn describe(error: &regex_syntax::Error) -> String {
    match error {
        regex_syntax::Error::Parse(error) => format!("{} at column {}", error.kind(), error.span().start.column),
        regex_syntax::Error::Translate(error) => format!("{} at column {}", error.kind(), error.span().start.column),
        other => crate::util::text::excerpt(&other.to_string(), 200),
    }
}

/// Empty if matches share nothing at that end, or only a part of a character.
fn edge(hir: &Hir, end: ExtractKind, shared: fn(&Seq) -> Option<&[u8]>) -> String {
    let literals = Extractor::new().kind(end).extract(hir);
    shared(&literals).and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_whole_value() {
        for (source, value, expected) in [
            ("a|b", "b", true),
            ("a|b", "ab", false),
            ("web", "web-1", false),
            ("web", "web\n", false),
            ("(?i)web", "WEB", true),
            ("(?x)a # comment", "ab", false),
            ("(?x)a # comment", "a", true),
            ("a(?:[0-9]+)?", "a", true),
            ("(?m)^a$", "a\nb", false),
        ] {
            assert_eq!(Pattern::parse(source).unwrap().capture(value, &mut Captures::new()), expected, "{source}");
        }
    }

    #[test]
    fn refuses_what_would_escape_or_explode() {
        assert!(Pattern::parse("a)|(b").unwrap_err().contains("unopened group at column 2"));
        assert!(Pattern::parse("((a{100}){100}){100}").unwrap_err().contains("too complex"));
        assert!(Pattern::parse(&"a".repeat(2000)).unwrap_err().contains("the limit is 1024"));
    }

    #[test]
    fn finds_literal_edges() {
        for (source, prefix, suffix) in [
            ("(?P<job>scan-.+)-regcred", "scan-", "-regcred"),
            ("^exact$", "exact", "exact"),
            ("ab?", "a", ""),
            ("one|two", "", ""),
            ("web-a|web-b", "web-", ""),
            ("é|è", "", ""),
            ("(ab)*c", "", "c"),
            ("(?i)web-.*", "", ""),
        ] {
            let pattern = Pattern::parse(source).unwrap();
            assert_eq!((pattern.prefix.as_str(), pattern.suffix.as_str()), (prefix, suffix), "{source}");
        }
    }

    #[test]
    fn a_group_that_took_no_part_is_not_captured() {
        let mut captures = Captures::new();
        assert!(Pattern::parse("(?P<a>x)|(?P<b>y)").unwrap().capture("y", &mut captures));
        assert_eq!(captures, [("b".to_owned(), "y".to_owned())].into());
    }
}
