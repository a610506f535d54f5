//! Makes text that tenants write safe to show or to send.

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
    fn a_value_cannot_leave_its_place() {
        assert_eq!(url_encoded("a/../b?c=d&e#f").to_string(), "a%2F..%2Fb%3Fc%3Dd%26e%23f");
        assert_eq!(shell_word("a'; rm x"), r"'a'\''; rm x'");
    }
}
