//! The annotation that keeps a namespace from being deleted.

use crate::api::{Item, Meta, keys};
use crate::util::text;

const MAX_REASON_BYTES: usize = 120;

pub fn of_namespace(namespace: &Meta) -> Option<String> {
    let (name, reason) = (&namespace.name, reason(namespace)?);
    Some(format!(
        "namespace {name} is protected: {reason}. To lift that: kubectl annotate namespace {name} {}-",
        keys::PROTECT
    ))
}

/// A tenant can annotate an object, so the message also gives the way out that only an administrator has.
pub fn of_contents(namespace: &str, items: &[Item]) -> Option<String> {
    let mut protected = items.iter().filter_map(|item| Some((item, reason(&item.meta)?)));
    let (item, reason) = protected.next()?;
    let others = match protected.count() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    let (resource, name) = (item.resource.qualified(), text::printable(&item.meta.name));
    Some(format!(
        "namespace {namespace} is protected by {item}{others}: {reason}. To lift that: kubectl annotate -n {namespace} {resource}/{name} {}-. To override every object: kubectl label --overwrite namespace {namespace} {}=skip",
        keys::PROTECT,
        keys::TEARDOWN
    ))
}

/// Any value protects, even "false": it is a reason, and to guess otherwise would delete.
fn reason(object: &Meta) -> Option<String> {
    object.annotation(keys::PROTECT).map(|reason| text::quoted(&text::excerpt(reason, MAX_REASON_BYTES)))
}
