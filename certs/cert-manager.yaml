# Generated from manifests/chart by manifests/generate.sh. Do not edit.
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: orderly-ca
  namespace: "orderly-system"
  labels:
    app.kubernetes.io/name: orderly
    app.kubernetes.io/version: 0.1.0
spec:
  isCA: true
  commonName: orderly-ca
  secretName: orderly-ca
  duration: 43800h
  # Longer than a serving certificate lives, so none outlasts the CA that signed it.
  renewBefore: 8760h
  privateKey:
    algorithm: ECDSA
    size: 256
    rotationPolicy: Always
  issuerRef:
    kind: Issuer
    name: orderly-self-signed
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: orderly
  namespace: "orderly-system"
  labels:
    app.kubernetes.io/name: orderly
    app.kubernetes.io/version: 0.1.0
spec:
  secretName: "orderly-tls"
  dnsNames:
    - orderly.orderly-system.svc
  usages: [digital signature, server auth]
  duration: 2160h
  renewBefore: 720h
  privateKey:
    algorithm: ECDSA
    size: 256
    rotationPolicy: Always
  issuerRef:
    kind: Issuer
    name: orderly-ca
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: orderly-self-signed
  namespace: "orderly-system"
  labels:
    app.kubernetes.io/name: orderly
    app.kubernetes.io/version: 0.1.0
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: orderly-ca
  namespace: "orderly-system"
  labels:
    app.kubernetes.io/name: orderly
    app.kubernetes.io/version: 0.1.0
spec:
  ca:
    secretName: orderly-ca
