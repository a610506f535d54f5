# shellcheck shell=bash
# Whether this machine can run the suite, checked before anything slow.
# shellcheck source=lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

check_machine() {
  [[ $(uname -s) = Linux ]] || cannot_run "it needs Linux"
  ((EUID == 0)) || cannot_run "it needs root, to start a kubelet and containers"

  local need missing=() path refusal
  for need in unshare:util-linux setpriv:util-linux flock:util-linux findmnt:util-linux mount:mount \
    pkill:procps openssl:openssl ldd:libc-bin; do
    has "${need%:*}" || missing+=("${need%:*} (package ${need#*:})")
  done
  ((${#missing[@]} == 0)) || cannot_run "install ${missing[*]}"

  refusal=$(unshare --net --mount --pid --uts --fork --mount-proc true 2>&1) ||
    cannot_run "it may not create namespaces; in a container, it needs a privileged one ($refusal)"
  [[ -d /proc/sys/net/bridge ]] || cannot_run "Services need a kernel module: modprobe br_netfilter"
  grep -qw overlay /proc/filesystems || cannot_run "containers need a kernel module: modprobe overlay"

  for path in "$repository" "$cache" "$(realpath "${TMPDIR:-/tmp}")"; do
    case $path/ in
      /run/* | /var/lib/* | /var/log/*) cannot_run "$path would be hidden by the node's own /run, /var/lib or /var/log" ;;
    esac
  done
}

check_image_source() {
  local executable=${ORDERLY_TEST_EXECUTABLE-} image=${ORDERLY_TEST_IMAGE-}
  if [[ $executable && $image ]]; then
    cannot_run "set only one of ORDERLY_TEST_EXECUTABLE and ORDERLY_TEST_IMAGE"
  elif [[ $executable ]]; then
    [[ -f $executable && -x $executable ]] || cannot_run "ORDERLY_TEST_EXECUTABLE names $executable, which is no program"
  elif [[ $image ]]; then
    [[ -f $image ]] || cannot_run "ORDERLY_TEST_IMAGE names $image, which is no file"
  elif [[ ${ORDERLY_TEST_BUILDER-} = local ]]; then
    has rustc || cannot_run "ORDERLY_TEST_BUILDER=local needs Rust; install it with rustup"
  fi
}
