//! The ways in which an ownerless object can lead to its owner.

use std::fmt;

use super::names::{self, SEPARATORS, Wildcard};
use super::object::{HELM_RELEASES, Key, Object};
use super::survey::Survey;
use crate::api::keys::INSTANCE;
use crate::api::{Resource, keys};
use crate::relations::installers::FLUX_HELM_RELEASE;
use crate::util::text;

/// The built-in kinds that things are made for, likeliest first.
const OWNERS: [(&str, &str); 11] = [
    ("batch", "CronJob"),
    ("apps", "StatefulSet"),
    ("apps", "Deployment"),
    ("apps", "DaemonSet"),
    ("batch", "Job"),
    ("", "Pod"),
    ("networking.k8s.io", "Ingress"),
    ("", "Service"),
    ("", "PersistentVolumeClaim"),
    ("", "ServiceAccount"),
    ("", "ConfigMap"),
];

/// Keys that say whom an object serves, and not what made it.
const ORGANIZATIONAL: [&str; 10] =
    ["team", "tenant", "project", "env", "environment", "stage", "tier", "version", "release", "chart"];
/// Keys that every part of an application shares, with no domain or under `app.kubernetes.io`.
const CONVENTIONAL: [&str; 9] =
    ["app", "k8s-app", "application", "service", "name", "component", "part-of", "managed-by", "created-by"];

/// The parts of a name beyond these are not searched, which bounds the work on each.
const MAX_PARTS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Link<'a> {
    /// The value of this label or annotation is the owner's name.
    Value(&'a Key),
    /// It is a Helm hook, and its instance label names its release.
    Hook,
    /// Its name is the prefix, the owner's name, the suffix, and then perhaps a generated part.
    Name { prefix: &'a str, suffix: &'a str, last: Option<Wildcard> },
}

pub fn is_organizational(key: &Key) -> bool {
    ORGANIZATIONAL.contains(&key.parts().1)
}

fn may_hold_owner(key: &Key) -> bool {
    let (domain, name) = key.parts();
    let is_kubernetes = domain == "kubernetes.io" || domain.ends_with(".kubernetes.io") || domain == keys::GROUP;
    let is_conventional = domain.is_empty() && CONVENTIONAL.contains(&name);
    let names_user = ["used-by", "usedby", "consumer"].iter().any(|word| name.to_lowercase().contains(word));
    key.text() == INSTANCE || !(names_user || is_kubernetes || is_conventional || is_organizational(key))
}

/// Whether the key's name has the kind's in it, as `certificate-name` has.
fn spells(key: &Key, kind: &Resource) -> bool {
    let letters: String = key.parts().1.chars().filter(char::is_ascii_alphanumeric).collect();
    let letters = letters.to_lowercase();
    letters.trim_end_matches("name").ends_with(&kind.kind.kind.to_lowercase())
}

/// Whether the key belongs to this kind's own operator, and is named after the kind.
pub fn declares(key: &Key, kind: &Resource) -> bool {
    let (domain, group) = (format!(".{}", key.parts().0), format!(".{}", kind.kind.group));
    let is_same_vendor = domain.len() > 1 && (domain.ends_with(&group) || group.ends_with(&domain));
    kind.is_custom() && is_same_vendor && may_hold_owner(key) && spells(key, kind)
}

/// Lower is likelier. What has an owner itself is seldom what others are made for.
pub fn rank(kind: &Resource, is_owned: bool) -> (bool, usize) {
    let place = OWNERS.iter().position(|(group, name)| kind.kind.is(group, name));
    (is_owned, place.map_or(if is_owned { usize::MAX } else { 0 }, |place| place + 1))
}

fn may_own(owner: &Object, link: Link<'_>, object: &Object) -> bool {
    let (kind, of_owner) = (&object.resource.kind, &owner.resource.kind);
    if owner.resource == *HELM_RELEASES || link == Link::Hook {
        return link == Link::Hook && (owner.resource == *HELM_RELEASES || of_owner.is_any(&[FLUX_HELM_RELEASE]));
    }
    if owner.resource.is_custom() {
        return of_owner.group != keys::GROUP;
    }
    // People write the claims and the RBAC of their workloads by hand, and a StatefulSet keeps its claims on purpose.
    let fits = kind.is_any(&[("", "Secret"), ("", "ConfigMap"), ("batch", "Job")])
        || of_owner.is_any(&[("batch", "Job"), ("", "Pod")]);
    let is_instance = matches!(link, Link::Value(key) if key.text() == INSTANCE);
    fits && of_owner.is_any(&OWNERS) && kind != of_owner && !owner.recurs && !is_instance
}

/// Every existing object that this one could belong to, and how.
pub fn each_link<'a>(survey: &'a Survey, object: &'a Object, visit: &mut impl FnMut(Link<'a>, &'a Object)) {
    let owners = |name: &str| survey.named(&object.namespace, name).iter().chain(survey.named("", name));
    let mut offer = |link: Link<'a>, owner: &'a Object| {
        if may_own(owner, link, object) {
            visit(link, owner);
        }
    };
    if object.is_hook() {
        return Link::Hook.owner_name(object).into_iter().flat_map(owners).for_each(|owner| offer(Link::Hook, owner));
    }
    for (key, value) in object.values().filter(|(key, _)| may_hold_owner(key)) {
        owners(value).for_each(|owner| offer(Link::Value(key), owner));
    }
    let name = &*object.name;
    let (stem, last) = names::split_last(name);
    if !text::is_domain(name) || Wildcard::KUSTOMIZE_HASH.fits(last) {
        return;
    }
    let cuts: Vec<usize> = name.match_indices(SEPARATORS).map(|(at, _)| at).take(MAX_PARTS).collect();
    for start in std::iter::once(0).chain(cuts.iter().map(|at| at + 1)) {
        let ends = cuts.iter().copied().chain([name.len()]).filter(|end| *end > start && end - start < name.len());
        for (end, owner) in ends.flat_map(|end| owners(&name[start..end]).map(move |owner| (end, owner))) {
            let prefix = &name[..start];
            offer(Link::Name { prefix, suffix: &name[end..], last: None }, owner);
            for wildcard in Wildcard::all_for(last).filter(|_| end < stem.len()) {
                offer(Link::Name { prefix, suffix: &stem[end..], last: Some(wildcard) }, owner);
            }
        }
    }
}

impl Link<'_> {
    /// The name that the object's owner has, or had. None if the object is not of this form.
    pub fn owner_name(self, object: &Object) -> Option<&str> {
        let name = match self {
            _ if object.is_hook() != (self == Self::Hook) => None,
            Self::Value(key) => object.value(key),
            Self::Hook => object
                .values()
                .find(|(key, _)| matches!(key, Key::Label(_)) && key.text() == INSTANCE)
                .map(|(_, name)| name),
            Self::Name { prefix, suffix, last: None } => object.name.strip_prefix(prefix)?.strip_suffix(suffix),
            Self::Name { prefix, suffix, last: Some(wildcard) } => {
                let (stem, last) = names::split_last(object.name.strip_prefix(prefix)?);
                stem.strip_suffix(suffix).filter(|_| wildcard.fits(last))
            }
        };
        name.filter(|name| text::is_domain(name))
    }

    /// Whether the link itself says what kind the owner is of.
    pub fn spells(self, kind: &Resource) -> bool {
        match self {
            // With no domain, `deployment=blue` is somebody's own convention.
            Self::Value(key) => spells(key, kind) && (kind.is_custom() || !key.parts().0.is_empty()),
            Self::Hook => true,
            Self::Name { .. } => false,
        }
    }

    /// The words around the owner's name.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        let (prefix, suffix) = if let Self::Name { prefix, suffix, .. } = self { (*prefix, *suffix) } else { ("", "") };
        prefix.split(SEPARATORS).chain(suffix.split(SEPARATORS)).filter(|word| word.contains(char::is_alphabetic))
    }
}

/// Completes "Secrets …".
impl fmt::Display for Link<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(key @ Key::Qualified(_)) => write!(out, "with the annotation {}=NAMESPACE/NAME", key.text()),
            Self::Value(key) => write!(out, "with the {} {}=NAME", key.source(), key.text()),
            Self::Hook => write!(out, "that are Helm hooks, with the label {INSTANCE}=NAME"),
            Self::Name { prefix, suffix, last } => {
                write!(out, "called {prefix}NAME{suffix}{}", last.map_or("", |_| "*"))
            }
        }
    }
}
