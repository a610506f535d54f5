# shellcheck shell=bash
# etcd, the API server, the controller manager and the scheduler.
# shellcheck source=lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

pki=${work:?}/pki

# Nothing stops a daemon: it ends with the PID namespace.
daemon() {
  "$@" >"$work/logs/$1.log" 2>&1 &
  disown
}

# Users are told apart by tokens, so the API server's is the only certificate.
make_credentials() {
  mkdir "$pki"
  quietly pki openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=ca -keyout "$pki/ca.key" -out "$pki/ca.crt"
  quietly pki openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=kube-apiserver \
    -CA "$pki/ca.crt" -CAkey "$pki/ca.key" -addext basicConstraints=CA:FALSE \
    -addext "subjectAltName=IP:$node_address,IP:$api_service_address" -keyout "$pki/tls.key" -out "$pki/tls.crt"
  quietly pki openssl genrsa -out "$pki/accounts.key" 2048
  add_user admin system:masters "$KUBECONFIG"
  add_user system:kube-controller-manager system:authenticated "$pki/controller-manager"
  add_user system:kube-scheduler system:authenticated "$pki/scheduler"
  add_user system:kube-proxy system:authenticated "$pki/proxy"
  add_user system:node:node system:nodes "$pki/kubelet"
}

# add_user NAME GROUP KUBECONFIG
add_user() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,$1,$1,$2" >>"$pki/tokens.csv"
  install -m 600 /dev/stdin "$3" <<EOF
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "https://$node_address:6443", certificate-authority: "$pki/ca.crt"}}]
users: [{name: test, user: {token: "$token"}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test
EOF
}

start_control_plane() {
  make_credentials
  daemon etcd --data-dir /var/lib/etcd
  daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$node_address" \
    --service-cluster-ip-range "$service_range" --tls-cert-file "$pki/tls.crt" --tls-private-key-file "$pki/tls.key" \
    --token-auth-file "$pki/tokens.csv" --authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction \
    --service-account-issuer orderly-test --service-account-key-file "$pki/accounts.key" \
    --service-account-signing-key-file "$pki/accounts.key" --kubelet-preferred-address-types InternalIP
  await "the API server is ready" kubectl get --raw /readyz
  # Orderly knows the garbage collector and the namespace controller by their own accounts.
  daemon kube-controller-manager --kubeconfig "$pki/controller-manager" --use-service-account-credentials \
    --root-ca-file "$pki/ca.crt" --leader-elect=false --secure-port 0 --flex-volume-plugin-dir /var/lib/volume-plugins
  daemon kube-scheduler --kubeconfig "$pki/scheduler" --leader-elect=false --secure-port 0
}
