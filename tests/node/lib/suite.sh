# shellcheck shell=bash
# The first process of the private namespaces: starts the cluster, installs Orderly, and runs each scenario.
set -euo pipefail
work=$1
shift
# shellcheck source=lib/tools.sh
source "$(dirname "$0")/tools.sh"
source "$suite/lib/sandbox.sh"
source "$suite/lib/node.sh"
source "$suite/lib/steps.sh"

install_orderly() {
  local extra
  read -rd '' -a extra <<<"$ORDERLY_TEST_HELM_ARGS" || true
  new_namespace orderly-system
  quietly helm helm install orderly "$repository/manifests/chart" --namespace orderly-system \
    --set image.repository=localhost/orderly,image.tag=test,image.pullPolicy=Never,replicas=2 "${extra[@]}"
  await_rollout
  # The webhooks fail open, so ready Pods do not prove that the API server reaches them.
  new_namespace probe orderly.dev/teardown=enabled
  kubectl annotate namespace probe orderly.dev/protect=probe >/dev/null
  await "the API server calls Orderly" orderly_refuses_probe
  expect "the restricted level is enforced" prints '*violates PodSecurity*' \
    refusal kubectl -n orderly-system run unrestricted --image localhost/pause:test --dry-run=server
}

orderly_refuses_probe() { prints '*orderly.dev/protect*' refusal kubectl delete namespace probe --dry-run=server; }

# A crash would go unseen otherwise, as the other replica takes over.
expect_no_crash() {
  expect "no replica of Orderly has restarted" prints '' \
    kubectl -n orderly-system get pods -o 'jsonpath={.items[*].status.containerStatuses[?(@.restartCount>0)].lastState}'
}

show_state() {
  kubectl get pods,jobs --all-namespaces -o wide
  kubectl get teardowns,releaseteardowns
  kubectl get events --all-namespaces --field-selector type=Warning,reason!=MissingClusterDNS | tail -n 15
  kubectl -n orderly-system logs --selector app.kubernetes.io/name=orderly --prefix --tail 15
} >&2

# check NAME COMMAND...: counts failures instead of returning one, since bash ignores "set -e" in whatever is tested.
check() {
  local name=$1 began=$SECONDS status
  shift
  set +e
  (
    set -e
    "$@"
    expect_no_crash
  ) >>"$work/logs/scenarios.log"
  status=$?
  if ((status == 0)); then
    echo "ok      $name ($((SECONDS - began)) s)"
  else
    echo "FAILED  $name ($((SECONDS - began)) s)"
    show_state
    failed=$((failed + 1))
  fi
  # Now, since the kubelet removes a Pod's logs with the Pod.
  cp -r /var/log/pods "$work/logs" 2>/dev/null
  set -e
}

use_tools
prepare_sandbox
start_control_plane
start_node
start_cloud
say "Started the cluster in $SECONDS s"

failed=0
check install install_orderly
((failed == 0)) || exit 1

for name; do
  unset -f with_orderly without_orderly
  # shellcheck source=/dev/null
  source "$suite/scenarios/$name.sh"
  check "$name" with_orderly "$name"
  if has without_orderly; then check "$name: plain Kubernetes fails" without_orderly "$name-plain"; fi
done
((failed == 0)) || fail "$failed failed"
echo "All passed in $SECONDS s"
