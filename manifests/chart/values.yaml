image:
  # Required. No image is published: build and push your own (docs/install.md).
  repository: ""
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:…; wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A trial. Orderly gets no right to change or delete anything of yours: every rule only reports,
# and teardown only observes.
readOnly: false

# A ValidatingAdmissionPolicy lets Orderly's ServiceAccount change only metadata, and nothing in the
# system namespaces. Read docs/security.md first if other webhooks edit objects on every update.
confine: false

# Which namespaces are drained before they are deleted:
#   all      every one that is not labelled orderly.dev/teardown=skip
#   opt-in   those labelled orderly.dev/teardown=enabled or required
#   observe  none; a DELETE gets warnings. No right to impersonate
#   "off"    none (quote it: YAML reads a bare off as false). No right to impersonate
teardown: all

# In the same namespaces, drain Helm releases and hold what a terminating object needs: "on" or "off".
uninstalls: "on"

# The right to impersonate, which equals cluster-admin. Without it, a namespace or a release whose
# DELETE other admission may judge is left to Kubernetes, with a warning.
impersonate: true

# Ready-made rules and policies, by their file name in manifests/presets:
#   cert-manager: {enabled: true}
#   akv2k8s: {enabled: true, mode: Report}
#   awx: {enabled: true, collect: {ownerGoneFor: 14d, neverOwnedFor: "", saveFor: 7d}}
# A field of collect replaces that of the preset's rules, and "" removes it.
presets: {}
# Report, Adopt, Warn or Deny, for the rules of every preset with no mode set above.
# Empty keeps the mode in the preset's file.
presetMode: ""

# helm uninstall first runs a Job that removes the owner references that Orderly set. With true they stay,
# and Kubernetes deletes by them with no last check.
keepReferences: false

# The most room that the copies of collect.saveFor may take in etcd.
savedLimitMiB: 64

# Adds Orderly's kinds to the roles view, edit and admin, to be read. The kinds are cluster-scoped,
# so a tenant, who has such a role in one namespace, still sees none of them.
aggregateRoles: true

crds:
  # Helm never upgrades CRDs, so the server does it when it starts.
  upgrade: true

rbac:
  # all: rules may name any kind. listed: only the resources below; needs teardown "off" or observe.
  scope: all
  # With scope all: the API groups in which Orderly may patch and delete. Empty means every group.
  writableGroups: []
  # What rules match. Orderly may read, patch and delete these.
  #   - {apiGroups: [""], resources: [secrets]}
  matched: []
  # What rules name as owners, and custom resources that may use what rules match. Orderly may read these.
  #   - {apiGroups: [cert-manager.io], resources: [certificates]}
  owners: []

tls:
  # self-managed, cert-manager or secret.
  mode: self-managed
  # self-managed: renewed at half of this. Empty means a year.
  lifetime: ""
  # cert-manager: an issuer that fills in ca.crt. Empty makes a private CA.
  issuerRef: {}
  # cert-manager and secret: the Secret that holds tls.crt, tls.key and ca.crt.
  secretName: orderly-tls
  # A ConfigMap with the CA of the API server's client certificate. Once set, no other caller is served.
  clientCA:
    configMap: ""
    key: ca.crt

# Networks from which no drain can be started: your Pod CIDRs, unless the API server calls through a Pod.
refuseFrom: []

# How often the secret path of the webhooks changes.
pathRotation: 24h

log:
  # json or text.
  format: json
  # error, warn, info, debug or trace. None logs Secret data.
  level: info

networkPolicy:
  enabled: false
  # Required when enabled: the peers from which the API server's calls arrive.
  #   - ipBlock: {cidr: 192.0.2.0/28}
  webhookFrom: []
  # The peers that may read metrics. Empty admits none.
  metricsFrom: []
  # Egress rules. Empty leaves egress open. They must allow the API server, and for external owners DNS and their hosts.
  egress: []

monitoring:
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
    # Where your team reads docs/runbook.md; alerts link to its sections.
    runbookUrl: ""
  dashboard:
    enabled: false
    # What Grafana's dashboard sidecar selects.
    labels:
      grafana_dashboard: "1"

# All answer admission requests. The leader also drains and collects.
replicas: 2
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# No CPU limit: throttling a webhook delays the API server's clients.
# docs/performance.md says how memory grows with CRDs and with the objects that rules match.
resources:
  requests:
    cpu: 30m
    memory: 32Mi
  limits:
    memory: 256Mi

ports:
  webhook: 8443
  admin: 8080
# For control planes that cannot reach Pod addresses. The restricted Pod standard forbids it,
# and a NetworkPolicy does not apply.
hostNetwork: false

# On OpenShift, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

# Empty spreads the replicas over nodes, and over zones where it can.
topologySpreadConstraints: []
affinity: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
priorityClassName: ""

# Labels for every object.
commonLabels: {}
podLabels: {}
podAnnotations: {}
# For orderly serve.
extraArgs: []
extraEnv: []
