//! What to do to an object as it is created.

use super::{Dependent, Edit, OwnerQuery, OwnerState, Pending};

/// Links a new object to its owner. Apply `copy::on_create` first, to drop the annotations that it brings.
pub fn adopt(dependent: &Dependent<'_>) -> Pending<Option<Edit>> {
    let is_copy = dependent.stored.reference.is_some();
    if dependent.is_left_alone() || is_copy || !dependent.object.owner_references.is_empty() {
        return Ok(None);
    }
    let matches = dependent.acting();
    match dependent.search(&matches, false) {
        Ok(search) => Ok(search.adoption(dependent.object)),
        // Listing a namespace's workloads is worth a creator's wait only if a reference could follow.
        Err(query) if matches!(*query, OwnerQuery::UsedBy(_)) => {
            let candidates = matches.iter().flat_map(|matched| &matched.candidates);
            let mut later = candidates.skip_while(|candidate| candidate.query != *query);
            if later.any(|candidate| candidate.may_reference) { Err(query) } else { Ok(None) }
        }
        Err(query) => Err(query),
    }
}

/// External owners count as unknown during admission: no outside service may slow or fail a CREATE.
pub fn unasked(query: &OwnerQuery) -> Option<OwnerState> {
    query.cost().is_external.then(|| OwnerState::unknown(&"external owners are not asked during admission"))
}
