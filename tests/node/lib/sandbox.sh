# shellcheck shell=bash
# Makes the private namespaces fit for a kubelet, while the machine's files, cgroups and settings stay as they are.
# shellcheck source=lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

prepare_sandbox() {
  (($$ == 1)) || cannot_run "this file is for private namespaces; use tests/node/run"
  prepare_mounts
  mask_kernel_settings
  prepare_network
}

prepare_mounts() {
  local path type
  # Private first, so that the sharing that the kubelet needs does not reach the machine.
  mount --make-rprivate /
  mount --make-rshared /
  for path in /run /var/log /var/lib; do mount -t tmpfs -o mode=755 tmpfs "$path"; done

  findmnt --raw --noheadings --types cgroup,cgroup2 --output TARGET,FSTYPE | while read -r path type; do
    # crun refuses a unified hierarchy beside the old ones.
    if [[ $type = cgroup2 && $path != /sys/fs/cgroup ]]; then
      umount "$path"
    else
      mount -o remount,bind,ro "$path"
    fi
  done
}

# The kubelet insists on these values, which belong to the whole machine. So it reads them from plain files.
mask_kernel_settings() {
  local setting file
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p /run)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
  done
}

# A bridge with no way out. Settings under net/ belong to the network namespace.
prepare_network() {
  ip link set lo up
  # A fixed address, or the bridge would change it as Pods come and go.
  ip link add cni0 address 02:00:00:00:00:01 type bridge || cannot_run "the kernel cannot make a bridge"
  ip address add "$node_address/${pod_range#*/}" dev cni0
  ip link set cni0 up
  # The API server needs a route to a Service before kube-proxy's rules can redirect it.
  ip route add "$service_range" dev cni0
  echo 1 >/proc/sys/net/ipv4/ip_forward
  echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
  iptables --table nat --list-rules >/dev/null || cannot_run "kube-proxy needs a kernel with nf_tables"
}
