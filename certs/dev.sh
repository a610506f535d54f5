#!/bin/sh
# Makes ca.crt, tls.crt and tls.key for development, valid for 90 days. Needs openssl.
set -eu

usage() {
  echo "usage: $0 [FOLDER [NAMESPACE]]   (defaults: certs/dev, orderly-system)" >&2
  exit 2
}
[ $# -le 2 ] || usage
out=${1:-$(dirname "$0")/dev}
namespace=${2:-orderly-system}
case $out in -*) usage ;; esac
case $namespace in *[!a-z0-9-]*) usage ;; esac

umask 077
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cat >"$work/openssl.cnf" <<EOF
[req]
distinguished_name = name
[name]
[authority]
basicConstraints = critical, CA:true, pathlen:0
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[server]
basicConstraints = critical, CA:false
keyUsage = critical, digitalSignature
extendedKeyUsage = serverAuth
authorityKeyIdentifier = keyid
subjectAltName = DNS:orderly.$namespace.svc, DNS:localhost, IP:127.0.0.1, IP:::1
EOF

(
  cd "$work"
  for key in ca.key tls.key; do
    openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -pkeyopt ec_param_enc:named_curve -out "$key"
  done
  openssl req -config openssl.cnf -new -x509 -sha256 -days 90 -extensions authority \
    -key ca.key -subj "/CN=Orderly development CA" -out ca.crt
  openssl req -config openssl.cnf -new -key tls.key -subj /CN=orderly -out tls.csr
  openssl x509 -req -sha256 -days 90 -extfile openssl.cnf -extensions server \
    -in tls.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out tls.crt
)

# The CA's key is not kept, so nothing else can be signed with it.
mkdir -p "$out"
mv "$work/ca.crt" "$work/tls.key" "$work/tls.crt" "$out"
echo "Wrote ca.crt, tls.crt and tls.key to $out"
