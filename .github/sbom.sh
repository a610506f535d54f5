#!/usr/bin/env bash
# Writes an SPDX SBOM for each binary and image of a release. Needs cargo, syft and jq, and builds nothing.
# PACKAGES holds amd64.status, arm64.status and os-release, which describe the images' Debian packages.
set -euo pipefail
[ $# = 3 ] || { echo "usage: $0 VERSION PACKAGES OUTPUT" >&2 && exit 2; }
version=$1 packages=$2 output=$3
repository=$(dirname "$0")/..
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export SYFT_CHECK_FOR_APP_UPDATE=false

# crates NAME TARGET...: Cargo.lock without the crates of tests, build scripts and other platforms.
crates() {
  local root=$work/$1
  shift
  mkdir "$root"
  cargo tree --manifest-path "$repository/Cargo.toml" --locked --package kube-orderly --edges normal \
    --prefix none --color never "${@/#/--target=}" | awk 'NF { print $1, substr($2, 2) }' | sort -u >"$root.crates"
  awk 'NR == FNR { used[$0]; next }
       { split($0, quoted, "\"") }
       !/^\[\[package]]/ || (quoted[2] " " quoted[4]) in used' \
    "$root.crates" RS= ORS='\n\n' "$repository/Cargo.lock" >"$root/Cargo.lock"
}

# debian NAME ARCH...: a scratch image has no package database, so syft gets the builder's entries.
debian() {
  local root=$work/$1 arch
  shift
  mkdir -p "$root/etc" "$root/var/lib/dpkg/status.d"
  cp "$packages/os-release" "$root/etc"
  for arch; do cp "$packages/$arch.status" "$root/var/lib/dpkg/status.d/$arch"; done
}

# Fails unless the SBOM lists exactly the crates that cargo named.
describe() {
  local sbom=$output/orderly-$version-$1.spdx.json
  syft scan "dir:$work/$1" --source-name "orderly-$1" --source-version "$version" --output "spdx-json=$sbom"
  jq -r '.packages[] | select(any(.externalRefs[]?; .referenceLocator | startswith("pkg:cargo/")))
    | "\(.name) \(.versionInfo)"' "$sbom" | sort | diff "$work/$1.crates" -
}

mkdir -p "$output"
amd64=x86_64-unknown-linux-gnu arm64=aarch64-unknown-linux-gnu
for arch in amd64 arm64; do
  crates "linux-$arch" "${!arch}"
  crates "image-$arch" "${!arch}"
  debian "image-$arch" "$arch"
done
crates darwin-arm64 aarch64-apple-darwin
crates image "$amd64" "$arm64"
debian image amd64 arm64
for name in {linux,image}-{amd64,arm64} darwin-arm64 image; do describe "$name"; done
