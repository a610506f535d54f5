#!/usr/bin/env bash
# Shows that the simulation can fail: breaks one guard at a time in a copy of the source, and
# expects the simulation to name the promise that it protected.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R "$root"/{Cargo.toml,Cargo.lock,README.md,src,tests,benches,examples} "$copy"

break_guard() {
  local file=$copy/src/decide/$1 guard=$2 broken=$3 promise=$4 source output
  source=$(<"$file")
  [[ $source == *"$guard"* ]] || { echo "the guard is no longer in $1: $guard" >&2; exit 1; }
  printf '%s\n' "${source/"$guard"/"$broken"}" >"$file"
  output=$(cd "$copy" && CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target} cargo test --locked --lib simulation 2>&1) || true
  printf '%s\n' "$source" >"$file"
  grep -m 1 "broken promise: $promise" <<<"$output" || { printf '%s\nnot caught: %s\n' "$output" "$promise" >&2; exit 1; }
}

break_guard ownership/judge.rs '!is_moot(claim, doubt.not_installed)' 'false && is_moot(claim, doubt.not_installed)' \
  'an object was deleted whose owner is present or unknown'
break_guard ownership/case.rs '&& is_in_reach' '&& (is_in_reach || true)' \
  'a reference points into another namespace'
break_guard teardown/drain.rs 'plan.is_empty() && inventory.is_complete()' 'plan.is_empty()' \
  'a namespace went Terminating before its drain ended'
echo "The simulation caught each broken guard."
