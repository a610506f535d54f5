{{- if eq .Values.tls.mode "cert-manager" -}}
{{- if not .Values.tls.issuerRef -}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: orderly-self-signed
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "orderly.labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: orderly-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "orderly.labels" . | nindent 4 }}
spec:
  ca:
    secretName: orderly-ca
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: orderly-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "orderly.labels" . | nindent 4 }}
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
{{ end -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: orderly
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "orderly.labels" . | nindent 4 }}
spec:
  secretName: {{ .Values.tls.secretName | quote }}
  dnsNames:
    - orderly.{{ .Release.Namespace }}.svc
  usages: [digital signature, server auth]
  duration: 2160h
  renewBefore: 720h
  privateKey:
    algorithm: ECDSA
    size: 256
    rotationPolicy: Always
  issuerRef:
    {{- .Values.tls.issuerRef | default (dict "kind" "Issuer" "name" "orderly-ca") | toYaml | nindent 4 }}
{{- end }}
