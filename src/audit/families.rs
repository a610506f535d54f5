//! The families of likely leaks, as the report has them.

use super::leaks::survey::{OFTEN_LEAKED, Object};
use super::leaks::{self, Basis, Family, Survey};
use super::report::{Audit, FamilyRow, Member, Reason};
use crate::cmdutil::located::ObjectId;

impl Audit {
    pub(super) fn note_families(&mut self, survey: Survey) {
        let (leaking, sound): (Vec<_>, Vec<_>) =
            leaks::families(&survey).into_iter().partition(|family| !family.leaked.is_empty());
        let scope = self.namespace.as_ref().map(|name| format!(" -n {name}")).unwrap_or_default();
        self.families = leaking.iter().map(|family| row(family, &scope)).collect();
        self.families_without_leaks = sound.len();
        self.scanned = survey.objects.len();
        let is_unmatched = |object: &Object| object.ownerless.is_some() && object.resource.kind.is_any(&OFTEN_LEAKED);
        let unmatched = survey.objects.into_iter().filter(is_unmatched);
        self.unmatched =
            unmatched.map(|object| ObjectId::named(&object.resource, &object.namespace, &object.name)).collect();
    }
}

fn row(family: &Family<'_>, scope: &str) -> FamilyRow {
    let created = || family.leaked.iter().filter_map(|object| object.created);
    let member = |object: &&Object| Member {
        namespace: object.namespace.clone(),
        name: object.name.clone(),
        created: object.created,
    };
    FamilyRow {
        name: family.name.clone(),
        api_version: family.kind.api_version(),
        kind: family.kind.kind.kind.clone(),
        description: family.description(),
        reason: if family.owner().is_some() { Reason::OwnerGone } else { Reason::Unused },
        why: family.why(),
        count: family.leaked.len(),
        oldest: created().min(),
        newest: created().max(),
        preset: if let Basis::Preset { name, .. } = family.basis { Some(name) } else { None },
        next: if family.has_rule() {
            format!("orderly suggest {}{scope}", family.name)
        } else {
            format!("orderly audit --all{scope}")
        },
        objects: family.leaked.iter().map(member).collect(),
    }
}
