# shellcheck shell=bash
# Fetches programs into the cache. Nothing is installed on the machine.
# shellcheck source=lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

debian_packages=(buildah busybox-static containerd containernetworking-plugins crun debootstrap iproute2 iptables
  golang-github-containers-common)

provide_tools() {
  provide "$kubernetes" from_conda "etcd=$etcd_version" \
    "kubernetes-server=$kubernetes_version" "kubernetes-client=$kubernetes_version"
  provide "$helm" from_conda "kubernetes-helm=$helm_version"
  provide "$debian" from_debian "${debian_packages[@]}"
  [[ -x $kubernetes/bin/kubelet ]] || cannot_run "$kubernetes has no kubelet. Remove it, and install micromamba"
}

# provide FOLDER INSTALLER ARGUMENT...: with the lock and the marker that the test kit uses.
provide() (
  folder=$1 installer=$2
  shift 2
  mkdir -p "$cache/tools"
  exec 9>"$folder.lock"
  flock 9
  [[ ! -e $folder/complete ]] || exit 0
  say "Fetching $folder"
  rm -rf "$folder"
  "$installer" "$folder" "$@"
  touch "$folder/complete"
)

from_conda() {
  has micromamba || cannot_run "install micromamba, which fetches ${*:2} from conda-forge"
  quietly tools micromamba create --yes --override-channels --channel conda-forge --prefix "$@" ||
    cannot_run "micromamba could not fetch ${*:2}"
}

# Only unpacked, since installing would start containerd on the machine.
from_debian() {
  local folder=$1 apt=${work:?}/apt package
  shift
  has apt-get || cannot_run "it needs Debian's apt-get, which fetches $*"
  mkdir -p "$folder/bin" "$apt/lists/partial" "$apt/archives/partial"
  local options=(-qq -o Dir::State::lists="$apt/lists" -o Dir::Cache="$apt" -o APT::Sandbox::User=root -o Debug::NoLocking=1)
  # One dead source fails the update, and may not be one that is needed.
  quietly tools apt-get "${options[@]}" update || true
  quietly tools apt-get "${options[@]}" install --download-only --reinstall --no-install-recommends "$@" ||
    cannot_run "apt-get could not fetch $*"
  for package in "$apt"/archives/*.deb; do dpkg-deb --extract "$package" "$folder"; done

  # The links that the package's own script would make.
  for package in {iptables,ip6tables}{,-save,-restore}; do
    ln -s ../usr/sbin/xtables-nft-multi "$folder/bin/$package"
  done
}

use_tools() {
  local libraries
  libraries=$debian/usr/lib/$(uname -m)-linux-gnu
  export PATH=$kubernetes/bin:$helm/bin:$debian/bin:$debian/sbin:$debian/usr/bin:$debian/usr/sbin:$PATH
  export LD_LIBRARY_PATH=$libraries:$debian/lib/${libraries##*/} XTABLES_LIBDIR=$libraries/xtables
}
