//! What Kubernetes accepts as a name, a label or a kind.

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
    fn a_name_cannot_hold_a_path_or_a_selector() {
        assert!(!is_object_name("..") && !is_object_name("a/b") && is_object_name("system:node"));
        assert!(!is_label_value("a,b=c") && !is_namespace_name("a.b") && is_key("a.io/B_c") && !is_key("a/b/c"));
    }
}
