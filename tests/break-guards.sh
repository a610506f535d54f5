#!/usr/bin/env bash
# Shows that the simulation can fail. It plays the ownership histories against the first release, and then
# breaks one guard at a time in a copy of today's source. Each must end in a broken promise.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target} ORDERLY_HISTORIES=${ORDERLY_HISTORIES:-50000}

# Prints the broken promise, and fails if there is none.
expect_broken() {
  local what=$1 test=$2 output
  output=$(cd "$copy" && cargo test --locked --lib "$test" 2>&1) || true
  printf '%s: ' "$what"
  grep -o -m 1 "broken promise: .*ORDERLY_SEED=[0-9]*" <<<"$output" || { printf '%s\nnot caught\n' "$output" >&2; exit 1; }
}

git -C "$root" archive e469091 | tar -x -m -C "$copy"
simulation=$copy/src/decide/simulation
rm "$simulation/owners.rs"
# The last commit whose simulation has the first release's module paths.
git -C "$root" archive 80dc7d4 src/decide/simulation/owners | tar -x -m -C "$copy"
cp "$root/tests/first-release.rs.in" "$simulation/owners/orderly.rs"
sed -i -e '/^mod owner_world;/d' -e '/let rulebooks = /d' -e 's/owners::history(&rulebooks, /owners::history(/' "$simulation/mod.rs"
expect_broken "the first release" nothing_is_

rm -rf "${copy:?}"/*
cp -R "$root"/{Cargo.toml,Cargo.lock,README.md,src,manifests,tests,benches,examples} "$copy"

break_guard() {
  local what=$1 file=$copy/src/$2 guard=$3 broken=$4 test=${5:-nothing_is_deleted} source
  source=$(<"$file")
  [[ $source == *"$guard"* ]] || { echo "the guard is no longer in $2: $guard" >&2; exit 1; }
  printf '%s\n' "${source/"$guard"/"$broken"}" >"$file"
  expect_broken "without $what" "$test"
  printf '%s\n' "$source" >"$file"
}

in=ownership/decide
break_guard "keep at the last check" $in/last_check.rs 'Some(why) = kept {' 'Some(why) = kept.filter(|_| false) {'
break_guard "the check for copies" $in/last_check.rs 'if record.is_copied(object) {' 'if false {'
break_guard "the check of the owner's name" $in/last_check.rs 'return keep("changed", &why, Edit::unlink(object))' 'None'
break_guard "the check of the CRD" $in/last_check.rs 'return keep("uninstalled", &found.what, orphan())' '{}'
break_guard "the check of users" $in/last_check.rs 'if usage::can_be_named(dependent.kind) {' 'if false {'
break_guard "the check for a removed reference" $in/last_check.rs 'OwnershipAnnotations::any_on(object) {' 'false {'
break_guard "the check for a moved reference" $in/last_check.rs 'reason_to_retry(dependent, &record)? {' 'None {'
break_guard "the record in managedFields" $in/annotations.rs 'owner.is_plain() && object.managers_of' 'false && object.managers_of'
break_guard "where at adoption" $in/query.rs 'wanted.path.has(owner, &wanted.value)' 'true'
break_guard "where after adoption" $in/reference.rs 'if !fields.is_empty()' 'if false'
break_guard "the check before a repair" $in/reconcile.rs 'Validity::RuleGone | Validity::Outdated(_) => {' \
  'Validity::RuleGone | Validity::Outdated(_) => { return Ok(kept(String::new()).writing(Some(Edit::link(object, "r0", record)), object));'
break_guard "the date of a reinstalled CRD" $in/query.rs 'self.created.is_some() &&' 'false &&'
break_guard "the collector's check of the CRD" $in/tracking.rs 'record.owner.clone().map(OwnerQuery::Uninstalled)' 'None'
break_guard "the search outside the namespace" $in/dependent.rs 'if deep && matched.searches()' 'if false'
break_guard "Helm releases as users" $in/dependent.rs 'installing_release(object).into_iter()' 'installing_release(object).into_iter().take(0)'
break_guard "the restart after Report" $in/tracking.rs 'earliest_start: starts.max()' 'earliest_start: starts.max().filter(|_| false)'
break_guard "the restart after an outage" $in/watch_history.rs '.rfind(is_long)' '.rfind(|_| false)'
break_guard "the stop of an unwatched clock" $in/tracking.rs '.filter(|record| record.absent_since.is_some())' '.filter(|_| false)'
break_guard "the wait for an unknown owner" $in/tracking.rs '!is_irrelevant(matched, failure.not_installed)' 'false'
break_guard "the check of the owner's namespace" $in/dependent.rs '&& is_referable' '&& true'
break_guard "the wait for every list" teardown/decide/drain.rs 'plan.is_empty() && inventory.is_complete()' 'plan.is_empty()' drains_keep
echo "The simulation caught each of them."
