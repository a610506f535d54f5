# shellcheck shell=bash
# containerd, the kubelet and kube-proxy, kept away from cgroups and from all else that the machine shares.
# shellcheck source=lib/control-plane.sh
source "$(dirname "${BASH_SOURCE[0]}")/control-plane.sh"

start_node() {
  start_containerd
  start_kubelet
  daemon kube-proxy --kubeconfig "$pki/proxy" --hostname-override node --cluster-cidr "$pod_range" --oom-score-adj=0 \
    --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0
  await "the node is ready" kubectl wait node/node --for condition=Ready --timeout 0
  await "kube-proxy has written its rules" prints "*$api_service_address*" iptables-save
  await "the controllers run" kubectl get serviceaccount default
}

start_containerd() {
  local image
  mkdir /run/cni-config
  cat >/run/cni-config/bridge.conflist <<EOF
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "$pod_range"}
}]}
EOF
  printf '#!/bin/sh\nexec crun --cgroup-manager=disabled "$@"\n' | install /dev/stdin /run/crun-without-cgroups
  cat >/run/containerd.toml <<EOF
version = 2
root = "$work/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:test"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = {bin_dir = "$debian/usr/lib/cni", conf_dir = "/run/cni-config"}

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {BinaryName = "/run/crun-without-cgroups"}
EOF
  daemon containerd --config /run/containerd.toml
  await "containerd answers" ctr version
  for image in "$work"/images/*.tar; do quietly import ctr --namespace k8s.io images import "$image"; done
}

start_kubelet() {
  cat >/run/kubelet.yaml <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
protectKernelDefaults: true
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
failSwapOn: false
volumePluginDir: /var/lib/volume-plugins
resolvConf: ""
# A full disk must cost no Pod, and no image, which could not be pulled again.
evictionHard: {}
imageGCHighThresholdPercent: 100
# For kubectl logs. Only the private network reaches the port.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
EOF
  daemon kubelet --config /run/kubelet.yaml --kubeconfig "$pki/kubelet" --hostname-override node --node-ip "$node_address"
}
