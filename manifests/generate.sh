#!/bin/sh
# Renders the plain manifests from the chart. With --check it writes nothing, and fails if they differ.
# Needs Helm 3 or 4: `helm` on PATH, or the program named in HELM.
set -eu

case "$*" in
"" | --check) ;;
*) echo "usage: $0 [--check]" >&2 && exit 2 ;;
esac

root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Helm reports every symbolic link that it follows, so it gets a copy with none.
cp -RL "$root/manifests/chart" "$work/chart"

# One template at a time, because Helm 3 and 4 sort a whole release differently.
# The .invalid domain never resolves, so the placeholder cannot pull a stranger's image.
render() {
  template=$1
  shift
  "${HELM:-helm}" template orderly "$work/chart" --show-only "templates/$template.yaml" \
    --namespace orderly-system --kube-version 1.30.0 \
    --set image.repository=registry.invalid/orderly "$@" >"$work/rendered"
  sed -e '/^# Source: /d' -e '/^ *$/d' \
    -e '/app.kubernetes.io\/managed-by:/d' -e '/app.kubernetes.io\/instance:/d' "$work/rendered"
}

mkdir "$work/manifests" "$work/certs"
header="# Generated from manifests/chart by manifests/generate.sh. Do not edit."

{
  cat <<EOF
$header
# No image is published: replace registry.invalid/orderly with your own (docs/install.md).
apiVersion: v1
kind: Namespace
metadata:
  name: orderly-system
  labels:
    app.kubernetes.io/name: orderly
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
EOF
  sed '1{/^---$/d;}' "$work/chart/crds/orderly.yaml"
  # Whatever applies this file upgrades the CRDs too, so the server need not.
  for name in serviceaccount clusterrole aggregated-role role webhooks protect service poddisruptionbudget deployment; do
    render "$name" --set crds.upgrade=false
  done
} >"$work/manifests/install.yaml"

{
  echo "$header"
  render cert-manager --set tls.mode=cert-manager
} >"$work/certs/cert-manager.yaml"

status=0
for file in manifests/install.yaml certs/cert-manager.yaml; do
  if [ $# -eq 0 ]; then
    cp "$work/$file" "$root/$file"
  elif ! diff -u "$root/$file" "$work/$file"; then
    echo "$file is out of date: run manifests/generate.sh" >&2
    status=1
  fi
done
exit $status
