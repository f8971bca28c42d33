{{- $values := .Values -}}
{{- $wanted := dict
  "audit-manager" (and $values.auditManager.enabled $values.auditManager.crds)
  "audit-manager/policy-reports" (and $values.auditManager.enabled $values.auditManager.policyReports.enabled $values.auditManager.policyReports.crds)
  "audit-manager/open-reports" (or
    (and $values.auditManager.enabled ($values.auditManager.openReports).enabled ($values.auditManager.openReports).crds)
    (and $values.scanOperator.enabled ($values.scanOperator.openReports).enabled ($values.scanOperator.openReports).crds))
  "cosi" (and (or $values.cosiController.enabled $values.cosiSidecar.enabled) $values.cosiController.crds)
  "scan-operator" (and $values.scanOperator.enabled $values.scanOperator.crds)
-}}
{{- range $folder, $isWanted := $wanted }}
{{- if $isWanted }}
{{- range $path, $_ := $.Files.Glob (printf "files/%s/*.yaml" $folder) }}
{{- range $.Files.Get $path | splitList "\n---\n" }}
{{- with fromYaml . }}
{{- if .Error }}{{ fail (printf "%s: %s" $path .Error) }}{{ end }}
{{- /* A CRD that is not this release's, such as upstream's, stays as it is. */}}
{{- $present := lookup .apiVersion .kind "" .metadata.name }}
{{- $annotations := dig "metadata" "annotations" dict $present }}
{{- $isOurs := and (eq (get $annotations "meta.helm.sh/release-name") $.Release.Name) (eq (get $annotations "meta.helm.sh/release-namespace") $.Release.Namespace) }}
{{- if or (not $present) $isOurs }}
---
{{- /* Deleting a CRD would delete every object of its kind. Argo CD prunes despite Helm's annotation. */}}
{{ merge . (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false"))) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
