{{- $outdated := include "orderly.outdatedServer" . }}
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
  {{- $mode := $preset.mode | default $.Values.presetMode }}
  {{- if and $mode (eq $object.kind "OwnershipRule") }}
    {{- $_ := set $object.spec "mode" $mode }}
  {{- end }}
  {{- range $object.spec.owners }}
    {{- if and $outdated .object }}
      {{- $_ := set . "object" (omit .object "where" "optional") }}
    {{- end }}
  {{- end }}
  {{- $labels := include "orderly.labelsWith" (list $ $object.metadata.labels) | fromYaml }}
  {{- $_ := set $object.metadata "labels" $labels }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
