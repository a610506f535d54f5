# shellcheck shell=bash
# Both replicas are replaced in mid-drain. A second stage leaves the new leader something to delete.

leader() { field orderly-system lease/orderly .spec.holderIdentity; }

led_by_another() {
  local now
  now=$(leader) && [[ $now && $now != "$1" ]]
}

with_orderly() {
  local old_leader old_pods pod
  new_namespace "$1"
  apply_operator "$1" --set 'databases={main,later}'
  await_database "$1" later
  begin_drain "$1"

  old_leader=$(leader)
  old_pods=$(kubectl -n orderly-system get pods -o name)
  kubectl -n orderly-system rollout restart deployment/orderly
  await_rollout
  for pod in $old_pods; do await "$pod has ended" gone orderly-system "$pod"; done
  await "a new replica leads" led_by_another "$old_leader"

  expect_draining "$1"
  expect "the operator is still there" intact "$1" deployment/operator
  expect "the second stage has not begun" intact "$1" database/later
  finish_drain "$1"
  expect "the second database is deleted in the cloud" not_in_cloud "$1" later
}
