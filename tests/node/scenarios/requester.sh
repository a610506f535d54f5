# shellcheck shell=bash
# A Job's Pod creates Secrets with the token that the kubelet gave it. One that no rule matches shows plain Kubernetes.

owned_by() {
  prints "$(field "$1" "$3" .metadata.uid)" field "$1" "$2" '.metadata.ownerReferences[*].uid'
}

with_orderly() {
  local pod
  new_namespace "$1"
  kubectl apply -f "${suite:?}/fixtures/requester-rules.yaml"
  await "the rules are ready" kubectl wait ownershiprule/for-pod ownershiprule/for-job --for condition=Ready --timeout 0
  kubectl -n "$1" apply -f "$suite/fixtures/requester-job.yaml"
  await "the Job has succeeded" prints 1 field "$1" job/maker .status.succeeded

  pod=$(kubectl -n "$1" get pods -o name)
  expect "the Pod owns its Secret" owned_by "$1" secret/for-pod "$pod"
  expect "the Job owns its Secret" owned_by "$1" secret/for-job job/maker

  kubectl -n "$1" delete "$pod" --wait=false
  await "the Pod's Secret goes with it" gone "$1" secret/for-pod
  expect "the Job's Secret outlives the Pod" intact "$1" secret/for-job

  kubectl -n "$1" delete job/maker --wait=false
  await "the Job's Secret goes with it" gone "$1" secret/for-job
  expect "the Secret with no rule is left behind" intact "$1" secret/unmatched
}
