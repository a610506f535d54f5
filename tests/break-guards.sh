#!/usr/bin/env bash
# Shows that the simulations can fail. It breaks one guard at a time in a copy of the source, and each must end in
# a broken promise. Every guard costs a build: give a regular expression to run only those whose names match it.
set -euo pipefail
filter=${1:-}
root=$(cd "$(dirname "$0")/.." && pwd)
copy=$(mktemp -d)
# The copy shares the build folder, so Cargo must not take its builds for those of the real source.
trap 'rm -rf "$copy"; touch "$root/src/lib.rs" "$root/tests/kit/src/lib.rs"' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target} ORDERLY_HISTORIES=${ORDERLY_HISTORIES:-50000}

# Prints the broken promise, and fails if there is none.
expect_broken() {
  local what=$1 test=$2 output
  output=$(cd "$copy" && cargo test --locked --lib "$test" 2>&1) || true
  printf '%s: ' "$what"
  grep -o -m 1 "broken promise: .*ORDERLY_SEED=[0-9]*" <<<"$output" || { printf '%s\nnot caught\n' "$output" >&2; exit 1; }
}

cp -R "$root"/{Cargo.toml,Cargo.lock,README.md,src,manifests,tests,benches,examples} "$copy"

break_guard() {
  local what=$1 file=$copy/src/$2 guard=$3 broken=$4 test=${5:-nothing_is_deleted} source
  [[ $what =~ $filter ]] || return 0
  source=$(<"$file")
  [[ $source == *"$guard"* ]] || { echo "the guard is no longer in $2: $guard" >&2; exit 1; }
  printf '%s\n' "${source/"$guard"/"$broken"}" >"$file"
  expect_broken "without $what" "$test"
  printf '%s\n' "$source" >"$file"
}

in=ownership/decide
break_guard "keep at the last check" $in/reference/last_check.rs 'left_alone::kept(object) {' 'left_alone::kept(object).filter(|_| false) {'
break_guard "the check for copies" $in/reference/last_check.rs 'if record.is_copied(object) {' 'if false {'
break_guard "the check of the owner's name" $in/reference/last_check.rs 'return Ok(keep(record, Cause::Changed, &why, Edit::unlink(object)))' 'None'
break_guard "the check of the CRD" $in/reference/last_check.rs 'return Ok(keep(record, Cause::Uninstalled, &found.what, orphan()))' 'let _ = found'
break_guard "the date of a stripped object" $in/reference/last_check.rs '.or(object.creation_timestamp)' ''
break_guard "the last check of users" $in/reference/last_check.rs 'if has_waited { guard::' 'if false { guard::'
break_guard "the one check of users" $in/dependent/guard.rs 'usage::can_be_mentioned(kind).then' 'false.then'
break_guard "the wait for a failed search" $in/dependent/guard.rs 'if !failure.not_installed' 'if false'
break_guard "the refusal of the garbage collector" $in/reference/last_check.rs 'is_late || sole_reference(dependent).is_some()' 'is_late'
break_guard "the check for a removed reference" $in/reference/last_check.rs 'is_late || sole' 'sole'
break_guard "the wait for a replacement" $in/reference/last_check.rs 'Duration::from_secs(10)' 'Duration::ZERO'
break_guard "the check for another owner" $in/reference/last_check.rs 'other_owner(dependent, matched, record)?' 'None'
break_guard "the check for a namesake" $in/reference/last_check.rs 'namesake(dependent, record, orphan())?' 'None'
break_guard "the record of an orphaning" $in/reference/orphan.rs 'Change::Orphaning => true' 'Change::Orphaning => false'
break_guard "the record of an edited owner" $in/reference/orphan.rs 'holds(before) && !holds(after)' 'false && holds(before) && holds(after)'
break_guard "the mark on a backup" $in/copy.rs '(!is_elsewhere).then_some' 'false.then_some'
break_guard "the record in managedFields" $in/dependent/annotations.rs 'owner.is_plain() && object.managers_of' 'false && object.managers_of'
break_guard "where at adoption" $in/owners/answer.rs 'wanted.path.has(owner, &wanted.value)' 'true'
break_guard "where after adoption" $in/reference/validity.rs '!query.fields().is_empty()' 'false'
break_guard "the check before a repair" $in/reference/upkeep.rs 'Validity::RuleGone | Validity::Outdated(_) => {' \
  'Validity::RuleGone | Validity::Outdated(_) => { return Ok(kept(String::new()).writing(Some(Edit::link(object, "r0", record)), object));'
break_guard "the date of a reinstalled CRD" $in/owners/answer.rs 'self.created.is_some() &&' 'false &&'
break_guard "the collector's check of the CRD" $in/tracking.rs 'record.owner.clone().map(OwnerQuery::Uninstalled)' 'None::<OwnerQuery>'
break_guard "Helm releases as users" $in/dependent/rule_match.rs 'installing_release(object).into_iter()' 'installing_release(object).into_iter().take(0)'
break_guard "the restart after Report" $in/tracking.rs 'earliest_start: starts.max()' 'earliest_start: starts.max().filter(|_| false)'
break_guard "the restart after an outage" $in/rules/watch_history.rs '.rfind(is_long)' '.rfind(|_| false)'
break_guard "the stop of an unwatched clock" $in/tracking.rs '.filter(|record| record.absent_since.is_some())' '.filter(|_| false)'
break_guard "the wait for an unknown owner" $in/tracking.rs '!is_irrelevant(matched, failure.not_installed)' 'false'
break_guard "the check of the owner's namespace" $in/dependent/search.rs '&& is_referable' '&& true'

in=drain/decide
break_guard "the limit of a hold to its requester" holds/decide/verdict.rs ' && holder.by == self.user.username' '' holds_delay
break_guard "the limit of a hold to one operation" holds/decide/verdict.rs '(holder.is_within(OPERATION, self.now) ||' '(true ||' holds_delay
break_guard "the limit of a hold to the collector's own work" holds/decide/verdict.rs 'return is_owner(found' 'return true || is_owner(found' holds_delay
break_guard "the signature of a hold" holds/decide/record.rs 'holder.by.clear();' 'let _ = holder;' holds_delay
break_guard "the carrying out of a held DELETE" holds/decide/verdict.rs '} else if attempt.repeated().is_some() {' '} else if false {' holds_delay
break_guard "the check for a write since a held DELETE" holds/decide/verdict.rs '} else if attempt.repeated().is_some() {' '} else if true {' holds_delay
break_guard "the check for a circle of needs" holds/decide/walk.rs 'reachable(&self.edges, number).contains(&0)' 'reachable(&self.edges, number).contains(&usize::MAX)' no_hold_is_circular
break_guard "the generation of a held DELETE" api/custom/held_deletion.rs 'self.generation == Some(object.generation) ||' '' holds_delay
break_guard "the refusal of a cascade" $in/cascade.rs 'those(|it| it.unconfirmed.is_some())' 'those(|_| false)' an_uninstall_cleans
break_guard "protect in a cascade" $in/cascade.rs 'it.guard == Guard::Protected' 'false && it.guard == Guard::Protected' an_uninstall_cleans
break_guard "skip in a cascade" $in/uninstall/contents.rs 'let is_left = guard != Guard::None ||' 'let is_left =' an_uninstall_cleans
break_guard "the pause for a client that has gone" $in/uninstall/mod.rs 'if state == State::Unattended {' 'if false {' an_uninstall_cleans
break_guard "the milder step after a pause" $in/widen/mod.rs 'if was_paused &&' 'if false && was_paused &&' an_uninstall_cleans
break_guard "the wait for every list" $in/step/namespace.rs 'plan.is_empty() && inventory.is_complete()' 'plan.is_empty()' drains_keep
echo "The simulation caught each of them."
