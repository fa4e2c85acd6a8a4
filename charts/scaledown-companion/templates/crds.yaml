{{- /*
Helm's crds/ folder is never upgraded, so the CRDs are templates. Several of our charts can share a cluster, but an
object has one owner. So a chart leaves alone a CRD that is there and is not its own, provided that it is the same.
*/ -}}
{{- if ne (toString .Values.installCRDs) "false" }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $stored := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $notes := dig "metadata" "annotations" dict $stored }}
{{- $own := and (eq (get $notes "meta.helm.sh/release-name") $.Release.Name) (eq (get $notes "meta.helm.sh/release-namespace") $.Release.Namespace) }}
{{- if or (not $stored) $own }}
{{- /* Deleting a CRD deletes its objects, and stops every controller that needs it. */}}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- $_ := set $crd.metadata.annotations "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" }}
---
{{ toYaml $crd }}
{{- else if ne (toJson $stored.spec.versions) (toJson $crd.spec.versions) }}
{{- fail (printf "the CRD %s differs from this chart's, and is not this release's to change. If it is older, upgrade the release that owns it or, if none does, run in this version's source tree: kubectl apply --server-side --force-conflicts -f pkg/apis/crds. If it is newer, set installCRDs=false" $crd.metadata.name) }}
{{- end }}
{{- end }}
{{- end }}
