//! What stops a deletion whatever the rule says. The collector and the last check both ask here.

use super::{Dependent, Pending};
use crate::api::keys;
use crate::ownership::decide::owners::{Found, OwnerQuery, OwnerState};
use crate::relations::{kinds, usage};

/// Why the object must stay. It reads as the end of "it is kept".
pub enum Objection {
    Needed(String),
    Unknown(String),
}

/// The lookups that must find nothing. `leaving` is the UID of the owner that the object has a reference to.
pub fn lookups(dependent: &Dependent<'_>, leaving: Option<&str>) -> impl Iterator<Item = OwnerQuery> {
    let (kind, object) = (dependent.kind, dependent.object);
    let is_hook = object.annotations.contains_key(keys::HELM_HOOK);
    let is_hook_resource = is_hook && !kinds::can_run(kind);
    let release = object.label(keys::INSTANCE).unwrap_or_default();
    let guards = [
        dependent.cluster(),
        // A reference is a wish that the work end with its owner. But a delete hook's work begins then.
        (kinds::can_run(kind) && (is_hook || leaving.is_none())).then(|| OwnerQuery::Running(dependent.target())),
        usage::can_be_mentioned(kind).then(|| OwnerQuery::InUse(dependent.target(), leaving.map(str::to_owned))),
        // No Pod names the Role or the binding that it needs.
        is_hook_resource.then(|| OwnerQuery::HookRunning(object.namespace.clone())),
        (is_hook_resource && kind.is_any(&kinds::IDENTITIES))
            .then(|| OwnerQuery::Granted(dependent.target(), release.to_owned())),
        // Its label names one release at most, and not that release's namespace.
        is_hook.then(|| OwnerQuery::HookListed(dependent.target())),
    ];
    guards.into_iter().flatten()
}

pub fn objection(dependent: &Dependent<'_>, lookups: impl Iterator<Item = OwnerQuery>) -> Pending<Option<Objection>> {
    for query in lookups {
        match dependent.answer(&query)? {
            OwnerState::Present(found) => return Ok(Some(Objection::Needed(need(&query, found)))),
            // A kind that the cluster lacks uses nothing, but it does not show that a CRD is still there.
            OwnerState::Unknown(failure) if !failure.not_installed || matches!(query, OwnerQuery::Uninstalled(_)) => {
                return Ok(Some(Objection::Unknown(format!("until {query} can be ruled out: {}", failure.reason))));
            }
            _ => {}
        }
    }
    Ok(None)
}

/// What it means that the lookup found something. It reads as the end of "it is kept".
pub fn need(query: &OwnerQuery, Found { what, .. }: &Found) -> String {
    match query {
        OwnerQuery::Uninstalled(_) => format!("because {what}"),
        OwnerQuery::InUse(..) | OwnerQuery::UsedBy(_) | OwnerQuery::Mentioned(_) => format!("while {what} names it"),
        OwnerQuery::Running(_) | OwnerQuery::HookRunning(_) => format!("while {what} is running"),
        _ => format!("while {what} needs it"),
    }
}
