{{- $mounted := ne .Values.tls.mode "self-managed" -}}
{{- $clientCA := .Values.tls.clientCA -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orderly
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "orderly.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  revisionHistoryLimit: 3
  strategy:
    type: RollingUpdate
    rollingUpdate:
      {{- if .Values.hostNetwork }}
      # An extra replica might find no node with its ports free.
      maxSurge: 0
      maxUnavailable: 1
      {{- else }}
      maxSurge: 1
      maxUnavailable: 0
      {{- end }}
  selector:
    matchLabels:
      {{- include "orderly.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "orderly.labelsWith" (list . .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: orderly
      automountServiceAccountToken: true
      enableServiceLinks: false
      # The shutdown delay, the 30 s that a review may take, and 5 s to release the Lease.
      terminationGracePeriodSeconds: 40
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: orderly
          image: {{ include "orderly.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            # Overlays patch this argument by its position.
            - --teardown={{ include "orderly.teardown" . }}
            - --namespace={{ .Release.Namespace }}
            - --service=orderly
            - --service-port=443
            - --listen=0.0.0.0:{{ .Values.ports.webhook }}
            - --admin-listen=0.0.0.0:{{ .Values.ports.admin }}
            - --path-rotation={{ .Values.pathRotation }}
            # Keeps serving until the Service has dropped this replica.
            - --shutdown-delay=5s
            - --log-format={{ .Values.log.format }}
            - --log-level={{ .Values.log.level }}
            {{- if not (include "orderly.uninstalls" .) }}
            - --uninstalls=off
            {{- end }}
            {{- if not .Values.impersonate }}
            - --impersonate=false
            {{- end }}
            {{- if .Values.readOnly }}
            - --read-only
            {{- end }}
            {{- if eq .Values.rbac.scope "listed" }}
            - --skip-forbidden-kinds
            {{- end }}
            {{- with .Values.refuseFrom }}
            - {{ printf "--refuse-from=%s" (join "," .) | quote }}
            {{- end }}
            {{- if and .Values.savedLimitMiB (ne (int .Values.savedLimitMiB) 64) }}
            - --saved-limit={{ int .Values.savedLimitMiB }}
            {{- end }}
            {{- if .Values.crds.upgrade }}
            - --upgrade-crds
            {{- end }}
            {{- if $mounted }}
            - --tls-cert=/etc/orderly/tls/tls.crt
            - --tls-key=/etc/orderly/tls/tls.key
            - --tls-ca=/etc/orderly/tls/ca.crt
            {{- else if .Values.tls.lifetime }}
            - --cert-lifetime={{ .Values.tls.lifetime }}
            {{- end }}
            {{- if $clientCA.configMap }}
            - --client-ca=/etc/orderly/client-ca/{{ $clientCA.key }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: webhook
              containerPort: {{ .Values.ports.webhook }}
              protocol: TCP
            - name: admin
              containerPort: {{ .Values.ports.admin }}
              protocol: TCP
          # Five minutes, so that a slow API server does not cause a restart loop.
          startupProbe:
            httpGet:
              path: /livez
              port: admin
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet:
              path: /livez
              port: admin
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: admin
            periodSeconds: 5
            timeoutSeconds: 3
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
      {{- if or $mounted $clientCA.configMap }}
          # Whole folders: the kubelet does not refresh a subPath mount.
          volumeMounts:
            {{- if $mounted }}
            - name: tls
              mountPath: /etc/orderly/tls
              readOnly: true
            {{- end }}
            {{- if $clientCA.configMap }}
            - name: client-ca
              mountPath: /etc/orderly/client-ca
              readOnly: true
            {{- end }}
      volumes:
        {{- if $mounted }}
        - name: tls
          secret:
            secretName: {{ .Values.tls.secretName | quote }}
        {{- end }}
        {{- if $clientCA.configMap }}
        - name: client-ca
          configMap:
            name: {{ $clientCA.configMap | quote }}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range $key, $otherwise := dict "kubernetes.io/hostname" "DoNotSchedule" "topology.kubernetes.io/zone" "ScheduleAnyway" }}
        - topologyKey: {{ $key }}
          whenUnsatisfiable: {{ $otherwise }}
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "orderly.selector" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      {{- range $field := list "affinity" "nodeSelector" "tolerations" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
