//! The hooks and Secrets of Helm releases that have been removed.

use std::collections::BTreeSet;

use serde_json::Value;

use super::access::Access;
use super::cause::{Cause, ROLES_AND_BINDINGS};
use super::facts::Facts;
use super::releases::Fate;
use super::suspect::{Leftover, Suspect, is_written_by_helm};
use super::workloads::Trait;
use crate::api::{GroupKind, Meta, keys};
use crate::audit::leaks::object::{Key, Object};
use crate::relations::helm::{self, Release};
use crate::relations::{installers, kinds};

/// Deleting one of these deletes much else.
const CONTAINERS: [(&str, &str); 2] = [("", "Namespace"), ("apiextensions.k8s.io", "CustomResourceDefinition")];

/// What `helm uninstall` does not delete.
pub struct Remnant {
    object: Suspect,
    release: Release,
    is_hook: bool,
    is_kept: bool,
}

fn is_secret(kind: &GroupKind) -> bool {
    kind.is("", "Secret")
}

impl Remnant {
    pub fn of(kind: &GroupKind, meta: &Meta, body: &Value, object: impl FnOnce() -> Suspect) -> Option<Self> {
        let (is_hook, is_kept) = (meta.annotations.contains_key(keys::HELM_HOOK), helm::is_kept(meta));
        // It survives when the release's namespace is deleted.
        let is_elsewhere = meta.annotation(keys::HELM_RELEASE_NAMESPACE).is_some_and(|home| home != meta.namespace);
        let stays = if is_secret(kind) { is_hook || is_kept || is_elsewhere } else { is_hook && !is_kept };
        let can_be_left = stays
            && meta.owner_references.is_empty()
            && is_written_by_helm(meta)
            && !kind.is_any(&CONTAINERS)
            && (!kinds::can_run(kind) || kinds::has_finished(body));
        if !can_be_left {
            return None;
        }
        // Helm marks no hook with its release, but charts do.
        let labelled = || {
            let name = meta.label(keys::INSTANCE).or(meta.label("release"))?;
            let flux = installers::helm_release_of(meta).map(|(kind, home, name)| (kind, home.into(), name.into()));
            Some(Release { installer: flux, ..Release::new(&meta.namespace, name) })
        };
        Some(Self { release: Release::of(meta).or_else(labelled)?, object: object(), is_hook, is_kept })
    }

    fn fate(&self, facts: &Facts<'_>) -> Fate {
        let Suspect { resource, name, release, .. } = &self.object;
        // A label does not say where the release is. One that has such a hook beside it did not make this one.
        let namesakes = facts.releases.called(&self.release.name, facts.scan.began).filter(|_| release.is_none());
        let others = namesakes.filter(|(home, _)| facts.find(&resource.kind, home, name).is_none());
        others.map(|(_, fate)| fate).fold(facts.fate_of(&self.release), Fate::max)
    }

    fn is_needed(&self, access: &Access, facts: &Facts<'_>) -> bool {
        let Suspect { resource, namespace, name, .. } = &self.object;
        let (kind, survey) = (&resource.kind, facts.scan.survey);
        if kind.is_any(&ROLES_AND_BINDINGS) {
            return !facts.has_listed(&[(&kind.group, "RoleBinding")]) || access.is_needed(&self.object, facts);
        }
        // The survey counts other hooks as users too, and for a ServiceAccount its own binding.
        let is_for_hooks =
            kind.is("", "ServiceAccount") || facts.workloads.have(&Trait::HookNames(namespace, &kind.kind, name));
        facts.workloads.have(&Trait::Names(namespace, &kind.kind, name))
            || (!is_for_hooks && survey.find(resource, namespace, name).is_some_and(|it| survey.is_in_use(it)))
    }
}

pub fn leftovers(remnants: &[Remnant], access: &Access, facts: &Facts<'_>) -> Vec<Leftover> {
    let (mut found, mut removed) = (Vec::new(), BTreeSet::new());
    for remnant @ Remnant { object, release, is_hook, is_kept } in remnants.iter().filter(|_| facts.knows_workloads()) {
        let (kind, fate) = (&object.resource.kind, remnant.fate(facts));
        // A rollback needs all but what has run.
        let is_removed = fate == Fate::Gone || (fate == Fate::History && kinds::can_run(kind));
        if !is_removed || object.is_reconciled || !facts.is_settled(object, &[&object.namespace], true) {
            continue;
        }
        removed.extend((fate == Fate::Gone).then_some((&*object.namespace, &*release.name)));
        if !remnant.is_needed(access, facts) {
            let how = match (is_kept, is_hook) {
                (true, _) => "; the chart kept it on purpose",
                (false, true) if is_secret(kind) => "; it is a hook",
                _ => "",
            };
            let cause = if is_secret(kind) { Cause::Secret } else { Cause::Hook };
            found.push(object.left(cause, format!("its Helm release {} is gone{how}", release.name)));
        }
    }
    found.extend(facts.scan.survey.objects.iter().filter_map(|object| labelled_secret(object, &removed, facts)));
    found
}

/// One that the release's own programs made. Other leftovers must show that its label names a release.
fn labelled_secret(secret: &Object, removed: &BTreeSet<(&str, &str)>, facts: &Facts<'_>) -> Option<Leftover> {
    let Object { resource, namespace, name, created, .. } = secret;
    if removed.is_empty() || !is_secret(&resource.kind) || secret.is_hook() || secret.writer().starts_with("kubectl") {
        return None;
    }
    let (_, release) = secret.values().find(|(key, _)| matches!(key, Key::Label(key) if &**key == keys::INSTANCE))?;
    if !removed.contains(&(&**namespace, release)) || facts.scan.survey.is_in_use(secret) {
        return None;
    }
    let (resource, namespace, name) = (resource.clone(), (**namespace).into(), name.clone());
    let object = Suspect { resource, namespace, name, created: *created, release: None, is_reconciled: false };
    Some(object.left(Cause::Secret, format!("it is labelled for the Helm release {release}, which is gone")))
}
