//! Puts counts and lists into sentences.

/// With a full stop, unless it already ends as a sentence does.
pub fn sentence(text: &str) -> String {
    format!("{text}{}", if text.ends_with(['.', '?', '!']) { "" } else { "." })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sentence_ends_once() {
        assert_eq!(["gone", "gone.", "gone?", "go..."].map(sentence), ["gone.", "gone.", "gone?", "go..."]);
    }
}
