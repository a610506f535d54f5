# shellcheck shell=bash
# What the scenarios do and ask. Each has a namespace of its own, which is the first argument here.
# shellcheck source=lib/control-plane.sh
source "$(dirname "${BASH_SOURCE[0]}")/control-plane.sh"

cloud=$work/cloud

# The operator's databases are files outside the cluster, so a leak can be seen after the namespace is gone.
start_cloud() {
  install -D "$suite/fixtures/cloud" "$cloud/cgi-bin/cloud"
  daemon busybox httpd -f -p "$node_address:8000" -h "$cloud"
  quietly fixtures kubectl apply -f "$suite/fixtures/crd.yaml"
  await "Databases are served" kubectl get databases.example.com
}

# While the cloud is busy it deletes nothing, which keeps a cleanup under way for as long as a test needs.
make_cloud_busy() { touch "$cloud/$1/busy"; }
make_cloud_idle() { rm "$cloud/$1/busy"; }
cloud_turned_away() { test -e "$cloud/$1/turned-away"; }
in_cloud() { test -e "$cloud/$1/$2.database"; }
not_in_cloud() { ! in_cloud "$@"; }

# new_namespace NAME [LABEL...]
new_namespace() {
  kubectl create namespace "$1"
  kubectl label namespace "$1" pod-security.kubernetes.io/enforce=restricted "${@:2}"
}

new_plain_namespace() { new_namespace "$1" orderly.dev/teardown=skip; }

# with_chart NAMESPACE VERB [HELM ARGUMENT...]
with_chart() {
  mkdir -p "$cloud/$1"
  openssl rand -hex 8 >"$cloud/$1/password"
  helm "$2" shop "$suite/fixtures/operator" --namespace "$1" --set-string "password=$(<"$cloud/$1/password")" \
    --set "cloud=http://$node_address:8000/cgi-bin/cloud" "${@:3}"
}

# apply_operator NAMESPACE [HELM ARGUMENT...]: with no Helm release.
apply_operator() {
  with_chart "$1" template "${@:2}" | kubectl apply -f -
  await_database "$1" main
}

await_database() {
  await "the operator has taken on $2" prints '*example.com/cleanup*' field "$1" "database/$2" .metadata.finalizers
  expect "$2 is in the cloud" in_cloud "$1" "$2"
}

# field NAMESPACE OBJECT PATH
field() { kubectl -n "$1" get "$2" -o "jsonpath={$3}"; }

# gone NAMESPACE OBJECT: an error is not absence.
gone() { prints '' kubectl -n "$1" get "$2" --ignore-not-found -o name; }

# intact NAMESPACE OBJECT
intact() { prints '' field "$1" "$2" .metadata.deletionTimestamp; }

# Prints the error of a command that must fail.
refusal() { ! "$@" 2>&1; }

# record_phase KIND NAMESPACE
record_phase() { kubectl get "$1" --selector "orderly.dev/namespace=$2" -o 'jsonpath={.items[*].status.phase}'; }

await_rollout() { kubectl -n orderly-system rollout status deployment/orderly --timeout "${patience}s"; }

# Starts a client that waits for the deletion, and returns once a cleanup is waiting for the cloud.
begin_drain() {
  make_cloud_busy "$1"
  timeout $((patience * 3)) kubectl delete namespace "$1" &
  client=$!
  await "the cleanup calls the cloud" cloud_turned_away "$1"
  expect_draining "$1"
}

expect_draining() {
  expect "the namespace is Active" prints Active field "$1" "namespace/$1" .status.phase
  expect "the namespace is latched" prints true field "$1" "namespace/$1" '.metadata.labels.orderly\.dev/draining'
  expect "the Secret is still there" intact "$1" secret/cloud
}

finish_drain() {
  make_cloud_idle "$1"
  await "the namespace is gone" gone "$1" "namespace/$1"
  wait "$client" || fail "kubectl delete namespace exited with $?"
  expect "the database is deleted in the cloud" not_in_cloud "$1" main
  await "the Teardown is Completed" prints Completed record_phase teardowns "$1"
}

expect_leak() {
  await "the Database is being deleted" prints '?*' field "$1" database/main .metadata.deletionTimestamp
  await "the Secret is gone" gone "$1" secret/cloud
  await "no Pod is left" gone "$1" pods
  expect "the finalizer stays" prints '*example.com/cleanup*' field "$1" database/main .metadata.finalizers
  expect "the database is left in the cloud" in_cloud "$1" main
}
