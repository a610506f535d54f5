//! Escapes and validates text that tenants write, before it is shown or sent.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// One URL path segment or query value.
pub fn url_encoded(value: &str) -> impl std::fmt::Display {
    utf8_percent_encode(value, RESERVED)
}

/// Escapes whatever could move a terminal's cursor, start a new line or reverse the text.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control()
            || matches!(letter, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            shown.extend(letter.escape_default());
        } else {
            shown.push(letter);
        }
    }
    shown
}

/// Printable, on one line, and at most about `limit` bytes long.
pub fn excerpt(text: &str, limit: usize) -> String {
    let start = &text[..text.floor_char_boundary(limit)];
    let line = printable(&start.split_whitespace().collect::<Vec<_>>().join(" "));
    if start.len() < text.len() || line.len() > limit {
        format!("{}...", &line[..line.floor_char_boundary(limit)])
    } else {
        line
    }
}

/// With a full stop, unless it already ends as a sentence does.
pub fn sentence(text: &str) -> String {
    format!("{text}{}", if text.ends_with(['.', '?', '!']) { "" } else { "." })
}

pub fn quoted(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(80)];
    format!("\"{}{}\"", printable(start), if start.len() < text.len() { "..." } else { "" })
}

/// One argument of a command that is offered for pasting into a shell.
pub fn shell_word(text: &str) -> String {
    if is_plain(text) && !text.is_empty() {
        text.to_owned()
    } else {
        format!("'{}'", printable(text).replace('\'', r"'\''"))
    }
}

/// Whether the text means nothing special to CEL or to a shell.
pub fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._/:@".contains(&byte))
}

/// The first 8 bytes of the SHA-256, in hex. These are stored, so they must never change.
pub fn digest(text: &str) -> String {
    data_encoding::HEXLOWER.encode(&ring::digest::digest(&ring::digest::SHA256, text.as_bytes()).as_ref()[..8])
}

/// `1 object`, `2 objects`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few of `total` things: `a, b and 7 more`.
pub fn some_of(names: impl IntoIterator<Item = impl ToString>, shown: usize, total: usize) -> String {
    let names: Vec<String> = names.into_iter().take(shown).map(|name| name.to_string()).collect();
    match total.saturating_sub(names.len()) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

/// Whether the name is one URL path segment, which is all that the laxest kinds, such as Role, require.
pub fn is_path_segment(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '%'])
}

/// Whether an object of some kind could have this name. Most kinds are stricter.
pub fn is_object_name(name: &str) -> bool {
    is_path_segment(name) && name.len() <= 253 && !name.contains(char::is_control)
}

pub fn is_namespace_name(name: &str) -> bool {
    !name.is_empty()
        && is_label_value(name)
        && !name.contains(|letter: char| letter.is_ascii_uppercase() || "._".contains(letter))
}

pub fn is_label_value(value: &str) -> bool {
    value.len() <= 63
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
        && !value.starts_with(['-', '.', '_'])
        && !value.ends_with(['-', '.', '_'])
}

/// A DNS subdomain, as API groups and key prefixes are.
pub fn is_domain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_namespace_name)
}

/// A label or annotation key, or a finalizer.
pub fn is_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_domain) && !name.is_empty() && is_label_value(name)
}

pub fn is_kind(kind: &str) -> bool {
    kind.starts_with(|letter: char| letter.is_ascii_uppercase()) && is_label_value(kind) && !kind.contains(['.', '_'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_controls_are_shown_not_obeyed() {
        assert_eq!(printable("a\x1b[2J\r\n\u{202e}é"), r"a\u{1b}[2J\r\n\u{202e}é");
    }

    #[test]
    fn an_excerpt_is_one_short_line() {
        assert_eq!(excerpt("a\n  b", 20), "a b");
        assert_eq!(excerpt("ééééé", 5), "éé...");
    }

    #[test]
    fn a_sentence_ends_once() {
        assert_eq!(["gone", "gone.", "gone?", "go..."].map(sentence), ["gone.", "gone.", "gone?", "go..."]);
    }

    #[test]
    fn a_value_cannot_leave_its_place() {
        assert_eq!(url_encoded("a/../b?c=d&e#f").to_string(), "a%2F..%2Fb%3Fc%3Dd%26e%23f");
        assert_eq!(shell_word("a'; rm x"), r"'a'\''; rm x'");
        assert!(!is_object_name("..") && !is_object_name("a/b") && is_object_name("system:node"));
        assert!(!is_label_value("a,b=c") && !is_namespace_name("a.b") && is_key("a.io/B_c") && !is_key("a/b/c"));
    }
}
