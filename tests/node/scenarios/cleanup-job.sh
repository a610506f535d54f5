# shellcheck shell=bash
# A finalizer creates a Job. The operator lives elsewhere, so that only the Job is at stake.

set_up() {
  new_namespace "$1-operator"
  apply_operator "$1" --set "operatorNamespace=$1-operator,cleanup=job,bystander=true"
}

operator_said() { prints "*$2*" kubectl -n "$1-operator" logs deployment/operator; }

with_orderly() {
  new_namespace "$1"
  set_up "$1"
  begin_drain "$1"
  # A drain that does not move deletes workloads, and must tell the Job from the rest.
  await "the drain deletes more" gone "$1" deployment/bystander
  expect "the Job is spared" intact "$1" job/cleanup
  expect "its Pod still runs" prints 1 field "$1" job/cleanup .status.ready
  expect_draining "$1"
  finish_drain "$1"
  expect "the Job ran to its end" operator_said "$1" 'the cleanup Job succeeded'
}

without_orderly() {
  new_plain_namespace "$1"
  set_up "$1"
  kubectl delete namespace "$1" --wait=false
  await "the Job is refused" operator_said "$1" 'because it is being terminated'
  expect_leak "$1"
  # It would go on trying for the rest of the run.
  kubectl delete namespace "$1-operator" --wait=false
}
