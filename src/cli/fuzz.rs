//! Fuzzes every parser that reads what users write.

use proptest::prelude::*;
use serde_json::json;

use super::documents;
use crate::api::Meta;
use crate::api::rest_mapper::type_and_name;
use crate::ownership::decide::{Captures, Pattern, Template, Values};
use crate::server::check::check;
use crate::util::field_path::FieldPath;
use crate::util::fuzz::{config, damaged, soup};
use crate::util::{duration, text};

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

    /// A pattern's literal prefix and suffix become match conditions, so they must never reject a match.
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
        let messages = match documents::read(&bytes[..]) {
            Ok(documents) => documents.iter().filter_map(|it| check(&it.object).err()).map(|problems| problems.to_string()).collect(),
            Err(why) => vec![why],
        };
        prop_assert!(messages.iter().all(|message| !message.is_empty() && !message.contains(char::is_control)), "{:?}", messages);
    }
}
