//! The Secrets and ServiceAccounts that a spec names, by the usual names of such fields.

use serde_json::Value;

use crate::util::field_path::{each_field, one_or_many};
use crate::util::text;

const MAX_NAMED: usize = 8;
const MAX_SHOWN: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Secret,
    ServiceAccount,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Credential {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

#[derive(Debug)]
pub struct Named {
    pub credential: Credential,
    field: String,
}

/// Leaves out those marked `optional`. `home` is the object's own namespace.
pub fn credentials(spec: &Value, home: &str) -> Vec<Named> {
    let mut all: Vec<Named> = Vec::new();
    let mut visit = |parent: &Value| {
        for (field, value) in parent.as_object().into_iter().flatten() {
            for credential in one_or_many(value).iter().filter_map(|value| credential(field, value, parent, home)) {
                if all.len() < MAX_NAMED && all.iter().all(|known| known.credential != credential) {
                    all.push(Named { credential, field: text::excerpt(field, 60) });
                }
            }
        }
    };
    visit(spec);
    each_field(spec, &mut |_, value| one_or_many(value).iter().for_each(&mut visit));
    all
}

fn credential(field: &str, value: &Value, parent: &Value, home: &str) -> Option<Credential> {
    let text_of = |object, key: &str| Value::get(object, key).and_then(Value::as_str).filter(|text| !text.is_empty());
    let lower = field.to_lowercase();
    let lower = lower.strip_suffix('s').unwrap_or(&lower);
    let stem = ["keyref", "ref", "name"].iter().find_map(|suffix| lower.strip_suffix(suffix));
    let by_field = match stem.unwrap_or(lower) {
        stem if stem.ends_with("secret") => Some(Kind::Secret),
        stem if stem.ends_with("serviceaccount") => Some(Kind::ServiceAccount),
        _ => None,
    };
    let (kind, name, namespace, holder) = if let Some(name) = value.as_str() {
        // A bare `clientSecret` may be the password itself, which must be neither sent nor shown.
        let kind = by_field.filter(|_| stem.is_some())?;
        let beside = field.strip_suffix("Name").and_then(|stem| text_of(parent, &format!("{stem}Namespace")));
        (kind, name, beside.or(text_of(parent, "namespace")), parent)
    } else {
        let kind = match text_of(value, "kind") {
            Some("Secret") => Kind::Secret,
            Some("ServiceAccount") => Kind::ServiceAccount,
            Some(_) => return None,
            None => by_field?,
        };
        (kind, text_of(value, "name")?, text_of(value, "namespace"), value)
    };
    let namespace = namespace.unwrap_or(home);
    let is_optional = holder.get("optional") == Some(&Value::Bool(true));
    (!is_optional && text::is_domain(name) && text::is_namespace_name(namespace)).then(|| Credential {
        kind,
        namespace: namespace.to_owned(),
        name: name.to_owned(),
    })
}

pub fn missing(named: &[Named], absent: &[Credential], home: &str) -> Option<String> {
    let describe = |Named { credential: Credential { kind, namespace, name }, field }: &Named| {
        let place = if namespace == home { String::new() } else { format!(" in namespace {namespace}") };
        format!("{kind:?}/{name}{place} ({field})")
    };
    let all: Vec<String> = named.iter().filter(|named| absent.contains(&named.credential)).map(describe).collect();
    let verb = if all.len() == 1 { "does" } else { "do" };
    (!all.is_empty()).then(|| format!("it names {}, which {verb} not exist", text::some_of(&all, MAX_SHOWN, all.len())))
}
