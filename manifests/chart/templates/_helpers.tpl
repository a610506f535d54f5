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

{{/* YAML reads a bare off as false. */}}
{{- define "orderly.uninstalls" -}}
{{- if not (has (toString .Values.uninstalls) (list "off" "false")) }}true{{ end -}}
{{- end -}}
