//! What stops a deletion whatever the rule says. The collector and the last check both ask here.

use std::fmt;

use super::{Dependent, OwnerQuery, OwnerState, Pending};
use crate::api::keys;
use crate::relations::usage::{self, mentions};

/// Why the object must stay. It reads as the end of "it is kept".
pub enum Objection {
    Needed(String),
    Unknown(String),
}

impl fmt::Display for Objection {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Needed(why) | Self::Unknown(why)) = self;
        out.write_str(why)
    }
}

/// `leaving` is the UID of the owner that the object has a reference to.
pub fn objection(dependent: &Dependent<'_>, leaving: Option<&str>) -> Pending<Option<Objection>> {
    let (kind, object) = (dependent.kind, dependent.object);
    let is_hook = object.annotations.contains_key(keys::HELM_HOOK);
    let is_hook_resource = is_hook && !usage::can_run(kind);
    let release = object.label(keys::INSTANCE).unwrap_or_default();
    let guards = [
        dependent.cluster(),
        // A reference is a wish that the work end with its owner. But a delete hook's work begins then.
        (usage::can_run(kind) && (is_hook || leaving.is_none())).then(|| OwnerQuery::Running(dependent.target())),
        mentions::can_be_mentioned(kind).then(|| OwnerQuery::InUse(dependent.target(), leaving.map(str::to_owned))),
        // No Pod names the Role or the binding that it needs.
        is_hook_resource.then(|| OwnerQuery::HookRunning(object.namespace.clone())),
        (is_hook_resource && kind.is_any(&usage::IDENTITIES))
            .then(|| OwnerQuery::Granted(dependent.target(), release.to_owned())),
        // Its label names one release at most, and not that release's namespace.
        is_hook.then(|| OwnerQuery::HookListed(dependent.target())),
    ];
    for query in guards.into_iter().flatten() {
        let found = match dependent.answer(&query)? {
            OwnerState::Present(found) => &found.what,
            OwnerState::Unknown(failure) if !failure.not_installed => {
                return Ok(Some(Objection::Unknown(format!("until {query} can be ruled out: {}", failure.reason))));
            }
            _ => continue,
        };
        return Ok(Some(Objection::Needed(match query {
            OwnerQuery::InUse(..) => format!("while {found} names it"),
            OwnerQuery::Running(_) | OwnerQuery::HookRunning(_) => format!("while {found} is running"),
            _ => format!("while {found} needs it"),
        })));
    }
    Ok(None)
}
