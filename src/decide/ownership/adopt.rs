//! What to do to an object as it is created.

use super::case::{Case, Pending};
use super::left_alone;
use super::marks::Edit;
use super::question::{Answer, Question};

/// Links a new object to its owner. The case's object must be free of old bookkeeping: see `Edit::forget`.
pub fn adopt(case: &Case<'_>) -> Pending<Option<Edit>> {
    if is_left_alone(case) || !case.object.owner_references.is_empty() {
        return Ok(None);
    }
    let claims = case.acting();
    match case.search(&claims, false) {
        Ok(search) => Ok(search.adoption(case.object)),
        // Listing a namespace's workloads is worth a creator's wait only if a reference could follow.
        Err(question) if matches!(*question, Question::UsedBy(_)) => {
            let candidates = claims.iter().flat_map(|claim| &claim.candidates);
            let mut later = candidates.skip_while(|candidate| candidate.question != *question);
            if later.any(|candidate| candidate.may_reference) { Err(question) } else { Ok(None) }
        }
        Err(question) => Err(question),
    }
}

pub fn is_left_alone(case: &Case<'_>) -> bool {
    left_alone::applies(case.kind, case.object, case.setting.own_namespace)
}

/// The answer that admission gives without asking: no outside service may slow or fail a CREATE.
pub fn unasked(question: &Question) -> Option<Answer> {
    matches!(question, Question::External { .. })
        .then(|| Answer::unknown(&"external owners are not asked during admission"))
}
