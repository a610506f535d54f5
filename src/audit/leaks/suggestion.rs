//! The rule for a family, as YAML with its evidence in comments.

use std::collections::BTreeSet;

use serde_json::json;

use super::family::{Basis, Family};
use super::links::Link;
use super::names::{self, Wildcard};
use super::object::{HELM_RELEASES, Key, Object};
use crate::api::keys::{API_VERSION, INSTANCE, MANAGED_BY};
use crate::api::{Resource, keys};
use crate::relations::installers::INSTALLERS;
use crate::util::text::{counted, printable, some_of};

const EXAMPLES: usize = 3;

/// Lines of comment: what was seen, and what to look at before the rule is trusted.
pub fn evidence(family: &Family<'_>) -> Vec<String> {
    let place = |object: &Object| format!("{}/{}", object.namespace, object.name);
    let mut lines = vec![format!("{}.", family.description())];
    if let Some(owner) = family.owner().map(|owner| &owner.kind.kind) {
        lines.push(format!(
            "  {} with a live {owner}{}",
            family.owned.len(),
            if family.owned.is_empty() { "" } else { ":" }
        ));
        let examples = family.owned.iter().take(EXAMPLES);
        lines.extend(examples.map(|(object, owner)| format!("    {} -> {}", place(object), owner.name)));
    }
    let gone = if family.owner().is_some() { " whose owner is gone," } else { "" };
    lines.extend((family.in_use > 0).then(|| format!("  {}{gone} in use", family.in_use)));
    if !family.leaked.is_empty() {
        let examples = some_of(family.leaked.iter().map(|object| place(object)), EXAMPLES, family.leaked.len());
        lines.push(format!("  {}{gone} unused: {examples}", family.leaked.len()));
    }
    let members = family.owned.iter().map(|(object, _)| *object).chain(family.leaked.iter().copied());
    let writers: BTreeSet<&str> = members.map(Object::writer).filter(|writer| !writer.is_empty()).collect();
    if !writers.is_empty() {
        lines.push(format!("  Written by {}", some_of(&writers, EXAMPLES, writers.len())));
    }
    if writers.iter().any(|writer| writer.starts_with("kubectl")) {
        lines.push("Check: people may have made these with kubectl, and may mean them to last.".to_owned());
    }
    if family.kind.kind.is("", "PersistentVolumeClaim") {
        lines.push("Check: deleting a claim can delete its data, and saveFor does not save that.".to_owned());
    }
    lines.iter().map(|line| format!("# {}", printable(line))).collect()
}

/// The rule under its evidence. Empty for a preset's family.
pub fn rule(family: &Family<'_>) -> String {
    let (matching, owner) = match &family.basis {
        Basis::Preset { .. } => return String::new(),
        Basis::Names { pattern, .. } => (format!("name: '{pattern}'"), "usedBy: {}".to_owned()),
        Basis::Link { link, owner } => linked(*link, owner),
    };
    let is_hook = matches!(family.basis, Basis::Link { link: Link::Hook, .. });
    let selector = if is_hook { String::new() } else { selector(family) };
    // A rollback may want a ConfigMap again soon after its last use.
    let period = if family.owner().is_some() { "1m" } else { "1d" };
    let leaked = counted(family.leaked.len(), &format!("unused {}", family.kind.kind.kind));
    let (evidence, name, kind) = (evidence(family).join("\n"), &family.name, type_of(family.kind));
    format!(
        "{evidence}
apiVersion: {API_VERSION}
kind: OwnershipRule
metadata:
  name: {name}
spec:
  mode: Report
  match:
    kinds: [{{{kind}}}]
    {matching}{selector}
  owners:
    - {owner}
  collect:
    ownerGoneFor: {period}
    # saveFor: 7d         # keeps a copy of each, for orderly restore
    # neverOwnedFor: 30d  # also deletes what has leaked already: {leaked}
"
    )
}

fn selector(family: &Family<'_>) -> String {
    let heading = if family.labels.is_empty() { "" } else { "\n      matchLabels:" };
    let labels = family.labels.iter().map(|(key, value)| format!("\n        {}: {}", json!(key.text()), json!(value)));
    let labels = labels.fold(heading.to_owned(), |all, label| all + &label);
    let marks = INSTALLERS.iter().flat_map(|installer| installer.labels);
    let unmarked =
        marks.map(|key| format!("\n        - {{key: {key}, operator: DoesNotExist}}")).collect::<Vec<_>>().concat();
    format!(
        "
    objectSelector:{labels}
      # Not what an installer applied.
      matchExpressions:
        - {{key: {MANAGED_BY}, operator: NotIn, values: [Helm]}}{unmarked}"
    )
}

fn type_of(resource: &Resource) -> String {
    format!("apiVersion: {}, kind: {}", resource.api_version(), resource.kind.kind)
}

/// The line of `match`, and the owner. It is tracked, so that a wrong guess meets a grace period and `maxPerHour`.
fn linked(link: Link<'_>, owner: &Resource) -> (String, String) {
    let present = |source: &str, key: &str| format!("{source}s: {{{}: .+}}", json!(key));
    let is_qualified = matches!(link, Link::Value(Key::Qualified(_)));
    let (matching, name) = match link {
        Link::Value(key) if is_qualified => {
            (format!("annotations: {{{}: '(?P<home>[^/]+)/(?P<owner>.+)'}}", json!(key.text())), "$(owner)".to_owned())
        }
        Link::Value(key) => (present(key.source(), key.text()), format!("$({}:{})", key.source(), key.text())),
        Link::Hook => (present("annotation", keys::HELM_HOOK), format!("$(label:{INSTANCE})")),
        Link::Name { prefix, suffix, last } => {
            let (prefix, suffix, last) = (names::literal(prefix), names::literal(suffix), last.map(Wildcard::pattern));
            (format!("name: '{prefix}(?P<owner>.+){suffix}{}'", last.unwrap_or_default()), "$(owner)".to_owned())
        }
    };
    let owner = if *owner == **HELM_RELEASES {
        format!("helmRelease: {{name: '{name}'}}")
    } else {
        let home = if is_qualified { ", namespace: '$(home)'" } else { "" };
        format!("object: {{{}, name: '{name}'{home}, track: true}}", type_of(owner))
    };
    (matching, owner)
}
