//! Orderly's annotations and reference on an object for which they were not written.

use super::OwnerQuery;
use super::dependent::{Dependent, Edit, OwnershipAnnotations, Pending, ReferenceRecord, is_for, is_restored};
use crate::api::OwnerRef;

/// Marks a copy that would have the same owner as its original, such as a backup. Nobody meant it to go with that.
pub fn mark(dependent: &Dependent<'_>) -> Pending<Option<Edit>> {
    let (object, written) = (dependent.object, OwnershipAnnotations::as_written(dependent.object));
    if is_restored(object) {
        return Ok(None);
    }
    let owner = match (written.reference, written.tracking) {
        (Some(record), _) if record.copy => Some(record.owner),
        (Some(record), _) if record.is_copied(object) => {
            let is_elsewhere = dependent.answer(&OwnerQuery::exact(&record.owner, &object.namespace))?.is_none();
            (!is_elsewhere).then_some(record.owner)
        }
        (_, Some(record)) if !is_for(&record.uid, object) && record.seen && record.absent_since.is_none() => {
            let has_same_owners = dependent.matches.iter().any(|matched| matched.fingerprint() == record.owners);
            has_same_owners.then(OwnerRef::default)
        }
        _ => None,
    };
    let mark = |owner| {
        let record = ReferenceRecord { owner, copy: true, ..ReferenceRecord::default() };
        Edit { unlink: Edit::forget(object).unlink, ..Edit::record_reference(object, written.rule.as_deref(), &record) }
    };
    Ok(owner.map(mark))
}

/// For a new object: nothing that it brings along counts, except to show that it is a copy.
pub fn on_create(dependent: &Dependent<'_>) -> Pending<Edit> {
    Ok(mark(dependent)?.unwrap_or_else(|| Edit::forget(dependent.object)))
}
