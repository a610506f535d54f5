//! Which parts of a name a program generated.

use std::collections::{HashMap, HashSet};

use crate::util::hash;

pub const SEPARATORS: [char; 2] = ['-', '.'];

/// What `generateName` draws from. Kustomize's hashes use a part of it.
const KUBERNETES_LETTERS: &str = "bcdfghjklmnpqrstvwxz2456789";

/// Fewer names of one length may well be words.
pub const MANY_WORDS: usize = 5;

/// What one part of a name may be, narrowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Wildcard {
    Number,
    Hex(usize),
    Kubernetes(usize),
    Any(usize),
}

impl Wildcard {
    pub const KUSTOMIZE_HASH: Self = Self::Kubernetes(10);

    pub fn all_for(part: &str) -> impl Iterator<Item = Self> {
        let length = part.len();
        let all = [Self::Number, Self::Hex(length), Self::Kubernetes(length), Self::Any(length)];
        all.into_iter().filter(move |wildcard| (length >= 4 || *wildcard == Self::Number) && wildcard.fits(part))
    }

    pub fn fits(self, part: &str) -> bool {
        let all = |test: fn(char) -> bool| !part.is_empty() && part.chars().all(test);
        match self {
            Self::Number => all(|letter| letter.is_ascii_digit()),
            Self::Hex(length) => part.len() == length && all(|letter| matches!(letter, '0'..='9' | 'a'..='f')),
            Self::Kubernetes(length) => part.len() == length && all(|letter| KUBERNETES_LETTERS.contains(letter)),
            Self::Any(length) => part.len() == length && all(|letter| matches!(letter, '0'..='9' | 'a'..='z')),
        }
    }

    pub fn pattern(self) -> String {
        match self {
            Self::Number => "[0-9]+".to_owned(),
            Self::Hex(length) => format!("[0-9a-f]{{{length}}}"),
            Self::Kubernetes(length) => format!("[{KUBERNETES_LETTERS}]{{{length}}}"),
            Self::Any(length) => format!("[a-z0-9]{{{length}}}"),
        }
    }
}

/// For text from a DNS name, in which only the dot is special.
pub fn literal(text: &str) -> String {
    text.replace('.', r"\.")
}

/// Whether no person would choose it. A word with a number at its end, such as `oauth2`, does not count.
pub fn looks_random(part: &str) -> bool {
    let changes = part.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit());
    let is_hex = part.contains(|letter: char| letter.is_ascii_digit()) && Wildcard::Hex(part.len()).fits(part);
    match part.len() {
        ..4 => false,
        4 => is_hex && !Wildcard::Number.fits(part),
        _ => is_hex || changes.count() >= 2 || !part.contains(['a', 'e', 'i', 'o', 'u', 'y']),
    }
}

/// A number is not: it may be a date.
pub fn is_random_text(part: &str) -> bool {
    looks_random(part) && !Wildcard::Number.fits(part)
}

fn looks_generated(part: &str) -> bool {
    Wildcard::Number.fits(part) || looks_random(part)
}

/// The name up to and with its last separator, and the rest.
pub fn split_last(name: &str) -> (&str, &str) {
    name.split_at(name.rfind(SEPARATORS).map_or(0, |at| at + 1))
}

/// The indices of names that differ only in their generated parts, in the order given.
pub fn alike(names: &[&str]) -> Vec<Vec<usize>> {
    let shape = |part: &str| {
        let word = part.trim_end_matches(SEPARATORS);
        hash(if looks_generated(word) { &part[word.len()..] } else { part })
    };
    let stem =
        |name: &str| split_last(name).0.split_inclusive(SEPARATORS).fold(0, |all, part| hash((all, shape(part))));
    let keys: Vec<(u64, &str)> = names.iter().map(|name| (stem(name), split_last(name).1)).collect();
    // Random letters mostly look like words, but all have one length, and some of them look random.
    let mut endings: HashMap<(u64, usize), HashSet<&str>> = HashMap::new();
    for (stem, last) in keys.iter().filter(|(_, last)| last.len() >= 4) {
        endings.entry((*stem, last.len())).or_default().insert(last);
    }
    endings.retain(|_, all| {
        let random = all.iter().filter(|last| looks_random(last)).count();
        all.len() - random >= MANY_WORDS && random * 8 >= all.len()
    });
    let mut groups: HashMap<(u64, &str), Vec<usize>> = HashMap::new();
    for (index, (stem, last)) in keys.into_iter().enumerate() {
        let varies = looks_generated(last) || endings.contains_key(&(stem, last.len()));
        groups.entry((stem, if varies { "" } else { last })).or_default().push(index);
    }
    let mut groups: Vec<Vec<usize>> = groups.into_values().collect();
    groups.sort();
    groups
}

/// Names that are `alike`: as a regular expression, and for people, with `*` for what varies.
pub fn describe(names: &[&str]) -> (String, String) {
    let mut parts: Vec<_> = names.iter().map(|name| name.split(SEPARATORS)).collect();
    let (mut pattern, mut glob) = (String::new(), String::new());
    for first in names.first().into_iter().flat_map(|name| name.split_inclusive(SEPARATORS)) {
        let word = first.trim_end_matches(SEPARATORS);
        let column: Vec<&str> = parts.iter_mut().filter_map(Iterator::next).collect();
        if column.iter().all(|other| *other == word) {
            pattern.push_str(&literal(first));
            glob.push_str(first);
        } else {
            let wildcard = Wildcard::all_for(word).find(|wildcard| column.iter().all(|part| wildcard.fits(part)));
            let separator = &first[word.len()..];
            pattern.extend([wildcard.map_or_else(|| "[a-z0-9]+".to_owned(), Wildcard::pattern), literal(separator)]);
            glob.extend(["*", separator]);
        }
    }
    (pattern, glob)
}
