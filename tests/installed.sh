#!/bin/sh
# Installs orderly outside the checkout, from the packaged crate and from a git URL, and runs the
# Vault and Cozystack tests against each. It tests what is committed, and compiles for minutes.
set -eu

[ $# -eq 0 ] || { echo "usage: $0" >&2 && exit 2; }

root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
cd "$root"

# The two share a target folder, so the dependencies compile once.
install() {
  name=$1
  shift
  (cd "$work" && cargo install --locked --debug --target-dir "$work/target" --root "$work/$name" "$@")
}

cargo package --locked --no-verify --target-dir "$work/target"
mkdir "$work/source"
tar -xzf "$work"/target/package/kube-orderly-*.crate -C "$work/source" --strip-components=1
install from-crate --path "$work/source"
install from-git --git "file://$root" --rev "$(git rev-parse HEAD)" kube-orderly

# A binary that still needed its sources or its build folder would now fail.
rm -rf "$work/source" "$work/target"

for name in from-crate from-git; do
  echo "Testing the binary installed $name"
  ORDERLY_TEST_EXECUTABLE="$work/$name/bin/orderly" cargo test --locked --test e2e -- vault:: cozystack::
done
