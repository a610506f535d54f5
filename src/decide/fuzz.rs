//! Seeded fuzzing of the parsers that this project wrote. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` widen it.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::catalog::type_and_name;
use super::field_path::FieldPath;
use super::pattern::{Captures, Pattern};
use super::template::{Template, Values};
use super::{documents, duration, text};
use crate::api::meta::Meta;

pub fn config() -> ProptestConfig {
    let given = ProptestConfig::default();
    let rng_seed = if given.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { given.rng_seed };
    ProptestConfig { rng_seed, failure_persistence: None, ..given }
}

/// Mostly the parser's own tokens, so that inputs get past its first line.
fn soup(tokens: &'static [&'static str]) -> impl Strategy<Value = String> {
    let token = prop_oneof![9 => prop::sample::select(tokens).prop_map(str::to_owned), 1 => any::<char>().prop_map(String::from)];
    prop::collection::vec(token, 0..12).prop_map(|tokens| tokens.concat())
}

/// A valid input with some bytes replaced, removed or doubled.
pub fn damaged(valid: &'static str) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![any::<u8>(), prop::sample::select(&b"\"'{}[]:,-\n 0$(*"[..])];
    prop::collection::vec((any::<prop::sample::Index>(), byte, 0..3_u8), 1..4).prop_map(move |edits| {
        let mut bytes = valid.as_bytes().to_vec();
        for (index, byte, how) in edits {
            let at = index.index(bytes.len());
            bytes.splice(at..=at, [vec![byte], vec![], vec![bytes[at], byte]][usize::from(how)].clone());
        }
        bytes
    })
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_duration_is_refused_or_reads_back_the_same(source in soup(&["1", "0", "99999999999", ".", "h", "m", "s", "ms", "µs", "-", "+"])) {
        if let Ok(parsed) = duration::parse(&source) {
            prop_assert_eq!(duration::parse(&duration::format(parsed)).unwrap().as_secs(), parsed.as_secs());
        }
    }

    #[test]
    fn no_value_changes_the_shape_of_a_url(
        source in soup(&["$(", ")", "$(name)", "$(annotation:k)", "label:", "a", "$"]),
        value in soup(&["/", ".", "..", "?", "#", "@", "%2f", "\\", "a", "$(name)", "\n"]),
    ) {
        if let Ok(template) = Template::parse(&source, &[].into()) {
            let object = Meta { name: value.clone(), annotations: [("k".to_owned(), value)].into(), ..Meta::default() };
            let shape = |text: &str| text.chars().filter(|letter| "/?#@&=\\ \n".contains(*letter)).collect::<String>();
            if let Some(filled) = template.fill_url(Values { object: &object, captures: &Captures::new() }) {
                prop_assert_eq!(shape(&filled), shape(&template.sample()));
            }
        }
    }

    #[test]
    fn a_field_path_finds_only_what_is_there(source in soup(&["a", "b", ".", "[]", "[", "]", "*"])) {
        let object = json!({"a": [{"b": "one"}, [{"a": "two"}], 3], "b": {"a": ["three"]}});
        if let Ok(path) = FieldPath::parse(&source) {
            prop_assert!(path.strings(&object).iter().all(|found| ["one", "two", "three"].contains(found)));
        }
    }

    #[test]
    fn type_and_name_stay_one_segment_each(source in soup(&["a", "B", "/", ".", "..", "%", "?", "-"])) {
        if let Ok((spelling, name)) = type_and_name(&source) {
            prop_assert_eq!(format!("{spelling}/{name}"), source.clone());
            prop_assert!(!name.contains(['/', '%']) && name != ".." && text::is_plain(&spelling.to_lowercase()));
        }
    }

    /// The literal edges are pushed down to the API server, so they must never turn a match away.
    #[test]
    fn a_pattern_agrees_with_the_regex_engine(
        source in soup(&["a", "b", "ab", ".", "*", "?", "|", "(", ")", "(a|b)", "(?i)", "^", "$", "[ab]", "{2}", "\\b"]),
        values in prop::collection::vec("[abA]{0,4}", 24),
    ) {
        if let Ok(pattern) = Pattern::parse(&source) && let Ok(plain) = regex::Regex::new(&format!(r"\A(?:{source})\z")) {
            for value in values {
                prop_assert_eq!(pattern.capture(&value, &mut Captures::new()), plain.is_match(&value), "{}", value);
            }
        }
    }

    #[test]
    fn a_damaged_file_gives_printable_problems(
        bytes in prop_oneof![damaged(include_str!("../../tests/stored/rules.yaml")), damaged(include_str!("../../tests/stored/policy.yaml"))],
    ) {
        let messages = match documents::read(&bytes) {
            Ok(objects) => objects.iter().filter_map(|object| documents::check(object).err()).map(|problems| problems.to_string()).collect(),
            Err(why) => vec![why],
        };
        prop_assert!(messages.iter().all(|message| !message.is_empty() && !message.contains(char::is_control)), "{:?}", messages);
    }
}
