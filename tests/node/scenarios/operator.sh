# shellcheck shell=bash
# An operator lives in the namespace that is deleted, and its finalizer needs its token and a Secret.

with_orderly() {
  new_namespace "$1"
  apply_operator "$1"
  begin_drain "$1"
  finish_drain "$1"
}

without_orderly() {
  new_plain_namespace "$1"
  apply_operator "$1"
  kubectl delete namespace "$1" --wait=false
  expect_leak "$1"
  expect "the namespace is stuck" prints Terminating field "$1" "namespace/$1" .status.phase
}
