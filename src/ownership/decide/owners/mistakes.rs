//! Names and kinds that no object can have. An owner with one would always look absent, and its objects be collected.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::template::Template;
use crate::api::{GroupKind, TypeRef, is_built_in};
use crate::util::text;

/// The kinds that rules most often name, by API version.
const COMMON_KINDS: [(&str, &str); 8] = [
    ("v1", "ConfigMap Endpoints LimitRange Namespace Node PersistentVolume PersistentVolumeClaim Pod PodTemplate"),
    ("v1", "ReplicationController ResourceQuota Secret Service ServiceAccount"),
    ("apps/v1", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet"),
    ("batch/v1", "CronJob Job"),
    ("coordination.k8s.io/v1", "Lease"),
    ("networking.k8s.io/v1", "Ingress IngressClass NetworkPolicy"),
    ("rbac.authorization.k8s.io/v1", "ClusterRole ClusterRoleBinding Role RoleBinding"),
    ("storage.k8s.io/v1", "StorageClass"),
];

/// These allow any path segment as a name. Nearly all other kinds allow only a DNS subdomain.
const LAX_GROUPS: [&str; 3] = ["rbac.authorization.k8s.io", "certificates.k8s.io", "user.openshift.io"];

/// Variables as other tools write them: `$job`, `${job}`, `{job}`, `{{ .job }}`, `<job>`, `$1`, `\1`.
static FOREIGN_VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\$?\{+ *\.?(\w+) *\}+|\$(\w+)|<(\w+)>|\\(\d)").expect("the pattern is valid"));

/// Whether the text has the syntax of a variable, a glob or a regular expression.
pub fn is_placeholder(name: &str) -> bool {
    name.contains(['$', '{', '}', '*', '?', '+', '[', ']', '(', ')', '|', '\\', '^', '<', '>'])
}

pub fn can_be_name(kind: &GroupKind, name: &str) -> bool {
    let is_end = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    // The colon is for IPv6 addresses and for a few aggregated APIs.
    let is_usual = name.starts_with(is_end)
        && name.ends_with(is_end)
        && name.chars().all(|letter| is_end(letter) || "-.:".contains(letter));
    text::is_object_name(name) && !is_placeholder(name) && (is_usual || LAX_GROUPS.contains(&kind.group.as_str()))
}

/// The likely fix for a variable in another tool's syntax. `groups` are the rule's named groups.
pub fn foreign_variable(template: &Template, groups: &BTreeSet<String>, is_url: bool) -> Option<String> {
    let is_known = |name: &str| groups.contains(name) || ["name", "namespace"].contains(&name);
    template.literals().flat_map(|literal| FOREIGN_VARIABLE.captures_iter(literal)).find_map(|found| {
        let (written, [name]) = found.extract();
        let is_number = name.starts_with(|letter: char| letter.is_ascii_digit());
        // A URL can really hold a word such as `$filter`.
        if is_url && written == format!("${name}") && !is_known(name) && !is_number {
            return None;
        }
        let advice = match groups.first() {
            _ if is_known(name) => format!("write $({name})"),
            Some(group) => format!("write $({group}), or another named group of spec.match"),
            None => "name a group in spec.match, as in (?P<job>.+), and write $(job)".to_owned(),
        };
        Some(format!("{} is not a variable: variables are written $(name); {advice}", text::quoted(written)))
    })
}

/// What to add to the refusal of a name that looks like a glob or a pattern.
pub fn pattern_advice(name: &str) -> &'static str {
    if is_placeholder(name) {
        "; globs and patterns belong in spec.match: capture the owner's name there, as in (?P<job>scan-.+), and write $(job) here"
    } else {
        ""
    }
}

/// The common kind that this is a plural or a misspelling of, or is itself, with its API version.
pub fn common_kind(written: &str) -> Option<(&'static str, &'static str)> {
    let written = written.to_lowercase();
    let mut kinds = COMMON_KINDS.iter().flat_map(|(version, kinds)| kinds.split(' ').map(|kind| (*version, kind)));
    kinds.find(|(_, kind)| {
        let kind = kind.to_lowercase();
        written.strip_prefix(&kind).is_some_and(|ending| ["", "s", "es"].contains(&ending))
            || kind.strip_suffix('y').is_some_and(|stem| written == format!("{stem}ies"))
    })
}

/// The field of a type that Kubernetes cannot have, and the likely fix.
pub fn misspelt_type(written: &TypeRef) -> Option<(&'static str, String)> {
    let group = written.group_kind().group;
    if group == "core" {
        return Some(("apiVersion", "the core group has no name; write v1".to_owned()));
    }
    let (api_version, kind) = common_kind(&written.kind).filter(|_| is_built_in(&group))?;
    if kind != written.kind {
        return Some(("kind", format!("{} is not a kind; write {kind}", text::quoted(&written.kind))));
    }
    let is_misplaced = GroupKind::of(api_version, kind).group != group;
    is_misplaced.then(|| ("apiVersion", format!("{} has no {kind}; write {api_version}", written.api_version)))
}
