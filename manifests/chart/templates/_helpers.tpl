{{/*
Names are fixed, not derived from the release: the server finds its objects by name,
and a cluster has room for one Orderly.
*/}}

{{- define "orderly.selector" -}}
app.kubernetes.io/name: orderly
{{- end }}

{{/* Takes (list $ EXTRA). The chart's own labels win, so that selectors keep matching. */}}
{{- define "orderly.labelsWith" -}}
{{- $root := first . -}}
{{- $own := dict
  "app.kubernetes.io/name" "orderly"
  "app.kubernetes.io/instance" $root.Release.Name
  "app.kubernetes.io/version" $root.Chart.AppVersion
  "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- merge $own (last . | default dict) $root.Values.commonLabels | toYaml -}}
{{- end }}

{{- define "orderly.labels" -}}
{{- include "orderly.labelsWith" (list . dict) -}}
{{- end }}

{{- define "orderly.image" -}}
{{- $image := .Values.image -}}
{{- $repository := required "image.repository is required: no image is published, so build and push your own (docs/install.md)" $image.repository -}}
{{- if $image.digest -}}
{{ $repository }}@{{ $image.digest }}
{{- else -}}
{{ $repository }}:{{ $image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end }}

{{/* Not empty if this installation drains namespaces. */}}
{{- define "orderly.drains" -}}
{{- if has (include "orderly.teardown" .) (list "all" "opt-in") }}true{{ end -}}
{{- end }}

{{- define "orderly.teardown" -}}
{{- if and .Values.readOnly (ne .Values.teardown "off") }}observe{{ else }}{{ .Values.teardown }}{{ end -}}
{{- end }}

{{/*
"true" while a server from before the last check validates rules. It would refuse the fields `where` and
`optional`, and so fail the very upgrade that replaces it.
*/}}
{{- define "orderly.outdatedServer" -}}
{{- if and .Release.IsUpgrade .Values.presets -}}
{{- $names := list -}}
{{- range (lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" "orderly").webhooks -}}
{{- $names = append $names .name -}}
{{- end -}}
{{- if and $names (not (has "last-check.orderly.dev" $names)) }}true{{ end -}}
{{- end -}}
{{- end -}}

{{/* An upgrade with --reuse-values has no such value, and keeps the right. */}}
{{- define "orderly.impersonates" -}}
{{- if ne (toString .Values.impersonate) "false" }}true{{ end -}}
{{- end -}}

{{/* YAML reads a bare off as false. */}}
{{- define "orderly.uninstalls" -}}
{{- if not (has (toString .Values.uninstalls) (list "off" "false")) }}true{{ end -}}
{{- end -}}
