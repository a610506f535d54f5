# shellcheck shell=bash
# One chart holds an operator and its resource, and Helm deletes the operator first.

set_up() {
  with_chart "$1" install
  await_database "$1" main
}

with_orderly() {
  local client object
  new_namespace "$1"
  set_up "$1"
  make_cloud_busy "$1"
  timeout "${patience:?}" helm uninstall shop --namespace "$1" &
  client=$!
  await "the cleanup calls the cloud" cloud_turned_away "$1"
  expect "the operator is still there" intact "$1" deployment/operator
  expect "the Secret is still there" intact "$1" secret/cloud

  make_cloud_idle "$1"
  wait "$client" || fail "helm uninstall exited with $?"
  expect "the database is deleted in the cloud" not_in_cloud "$1" main
  for object in databases deployments pods secrets roles rolebindings serviceaccount/operator; do
    await "the release has left no $object" gone "$1" "$object"
  done
  await "the ReleaseTeardown is Completed" prints Completed record_phase releaseteardowns "$1"
}

without_orderly() {
  new_plain_namespace "$1"
  set_up "$1"
  helm uninstall shop --namespace "$1"
  expect_leak "$1"
}
