# shellcheck shell=bash disable=SC2034
# Names, messages and waiting, for every other file.

suite=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
repository=$(realpath "$suite/../..")
cache=$(realpath -m "${XDG_CACHE_HOME:-$HOME/.cache}")/orderly

# The defaults of tests/kit/src/tools/packages.rs, whose installations are shared.
kubernetes_version=1.34.3
etcd_version=3.4.16
helm_version=4.2.0
kubernetes=$cache/tools/kubernetes-$kubernetes_version
helm=$cache/tools/helm-$helm_version
debian=$cache/tools/node

# These exist only in the private network namespace.
node_address=10.244.0.1
pod_range=10.244.0.0/24
service_range=10.96.0.0/24
api_service_address=10.96.0.1

# In seconds. Generous, since only a failure waits this long.
patience=120

say() { printf '%s\n' "$*" >&2; }

fail() {
  say "error: $*"
  exit 1
}

cannot_run() {
  say "tests/node/run cannot run: $*"
  exit 2
}

has() { command -v "$1" >/dev/null; }

# quietly LOG COMMAND...: shows the output only if the command fails.
quietly() {
  local log=${work:?}/logs/$1.log
  shift
  "$@" >>"$log" 2>&1 && return
  tail -n 30 "$log" >&2
  return 1
}

# await WHAT COMMAND...: polls until the command succeeds.
await() {
  local what=$1 deadline=$((SECONDS + patience)) output
  shift
  until output=$("$@" 2>&1); do
    ((SECONDS < deadline)) || fail "waited $patience s until $what${output:+: $output}"
    sleep 0.5
  done
}

# expect WHAT COMMAND...
expect() {
  local what=$1 output
  shift
  output=$("$@" 2>&1) || fail "expected that $what${output:+: $output}"
}

# prints PATTERN COMMAND...: whether the command succeeds, with output that matches the glob.
prints() {
  local pattern=$1 output
  shift
  output=$("$@") || return
  # shellcheck disable=SC2053
  [[ $output == $pattern ]] && return
  say "got '$output'"
  return 1
}
