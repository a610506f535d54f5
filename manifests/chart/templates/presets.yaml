{{- range $name, $preset := .Values.presets }}
{{- $file := $.Files.Get (printf "presets/%s.yaml" $name) }}
{{- if not $file }}
  {{- $known := list }}
  {{- range $path, $_ := $.Files.Glob "presets/*.yaml" }}
    {{- $known = append $known (base $path | trimSuffix ".yaml") }}
  {{- end }}
  {{- fail (printf "presets.%s: no such preset; the chart has: %s" $name (join ", " $known)) }}
{{- end }}
{{- if $preset.enabled }}
{{- range $document := regexSplit "(?m)^---" $file -1 }}
{{- with $object := fromYaml $document }}
  {{- with $object.Error }}
    {{- fail (printf "presets/%s.yaml: %s" $name .) }}
  {{- end }}
  {{- $mode := ternary "Report" ($preset.mode | default $.Values.presetMode) (not (not $.Values.readOnly)) }}
  {{- if and $mode (eq $object.kind "OwnershipRule") }}
    {{- $_ := set $object.spec "mode" $mode }}
  {{- end }}
  {{- with $preset.collect }}
    {{- if not (regexMatch "(?m)^kind: OwnershipRule$" $file) }}
      {{- fail (printf "presets.%s.collect: this preset has no rule, and collects nothing" $name) }}
    {{- end }}
    {{- if eq $object.kind "OwnershipRule" }}
      {{- $collect := $object.spec.collect | default dict }}
      {{- range $key, $value := . }}
        {{- $_ := ternary (omit $collect $key) (set (deepCopy $collect) $key $value) (eq (toString $value) "") | set $object.spec "collect" }}
        {{- $collect = $object.spec.collect }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- $labels := include "orderly.labelsWith" (list $ $object.metadata.labels) | fromYaml }}
  {{- $_ := set $object.metadata "labels" $labels }}
  {{- /* These rules annotate RBAC, which takes rights that a listed scope does not give. */}}
  {{- if not (and (eq $.Values.rbac.scope "listed") (hasPrefix "helm-hooks-resources-" $object.metadata.name)) }}
---
{{ toYaml $object }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
