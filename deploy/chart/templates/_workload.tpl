{{/*
A controller's Deployment, PodDisruptionBudget and metrics Service.
Takes root and settings, and what the chart adds for this controller: args, env, volumes,
volumeMounts and containers.
*/}}
{{- define "flotilla.workload" -}}
{{- $settings := .settings -}}
{{- $image := .root.Values.image -}}
{{- $containers := concat (.containers | default list) ($settings.containers | default list) -}}
{{- $volumes := concat (.volumes | default list) ($settings.volumes | default list) -}}
{{- $mounts := concat (.volumeMounts | default list) ($settings.volumeMounts | default list) -}}
{{- if $containers -}}
  {{- $volumes = append $volumes (include "flotilla.tokenVolume" . | fromYaml) -}}
  {{- $mounts = append $mounts (dict "name" "api-access" "mountPath" "/var/run/secrets/kubernetes.io/serviceaccount" "readOnly" true) -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $settings.name }}
  namespace: {{ $settings.namespace | quote }}
  labels:
    {{- include "flotilla.labels" $settings | nindent 4 }}
  {{- with $settings.needs }}
  annotations:
    flotilla/needs: {{ quote . }}
  {{- end }}
spec:
  {{- if $settings.needs }}
  replicas: 0
  {{- else if not (kindIs "invalid" $settings.replicas) }}
  replicas: {{ int $settings.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "flotilla.selector" $settings | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "flotilla.labels" $settings | fromYaml) ($settings.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $settings.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $settings.name }}
      {{- if $containers }}
      # Only the controller's container mounts the token.
      automountServiceAccountToken: false
      {{- end }}
      # A Service named s3 would otherwise set S3_PORT.
      enableServiceLinks: false
      {{- with $settings.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" "topologySpreadConstraints" }}
      {{- if get $settings $key }}
      {{- pick $settings $key | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not $settings.topologySpreadConstraints }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "flotilla.selector" $settings | nindent 14 }}
      {{- end }}
      containers:
        - name: {{ $settings.binary }}
          image: {{ include "flotilla.image" (list .root $settings.binary) | quote }}
          imagePullPolicy: {{ $image.pullPolicy }}
          args:
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
            {{- if gt (int $settings.shards) 1 }}
            - --shards={{ int $settings.shards }}
            {{- end }}
            {{- range concat (.args | default list) ($settings.args | default list) }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            {{- $variables := .env | default dict }}
            {{- range $settings.env }}
            {{- $variables = omit $variables .name }}
            {{- end }}
            {{- range $name, $variable := $variables }}
            - name: {{ $name }}
              {{- toYaml $variable | nindent 14 }}
            {{- end }}
            {{- with $settings.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
          {{- range $probe, $path := dict "livenessProbe" "/healthz" "readinessProbe" "/readyz" }}
          {{ $probe }}:
            httpGet: {path: {{ $path }}, port: probes}
            {{- with get $settings $probe }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- range $key := list "envFrom" "resources" "securityContext" }}
          {{- if get $settings $key }}
          {{- pick $settings $key | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
          {{- with $mounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
        {{- with $containers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with $volumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- with $settings.disruptionBudget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $settings.name }}
  namespace: {{ $settings.namespace | quote }}
  labels:
    {{- include "flotilla.labels" $settings | nindent 4 }}
spec:
  {{- /* Helm merges the default maxUnavailable into a budget that sets minAvailable. */}}
  {{- $budget := hasKey . "minAvailable" | ternary (omit . "maxUnavailable") . }}
  {{- merge (deepCopy $budget) (dict "unhealthyPodEvictionPolicy" "AlwaysAllow") | toYaml | nindent 2 }}
  selector:
    matchLabels:
      {{- include "flotilla.selector" $settings | nindent 6 }}
{{- end }}
---
# Its name becomes the label `job`, which the alerts and the dashboard select by.
apiVersion: v1
kind: Service
metadata:
  name: flotilla-{{ $settings.name }}
  namespace: {{ $settings.namespace | quote }}
  labels:
    {{- include "flotilla.labels" $settings | nindent 4 }}
spec:
  publishNotReadyAddresses: true
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
  selector:
    {{- include "flotilla.selector" $settings | nindent 4 }}
{{- end -}}

{{/* Takes the add-ons of flotilla.workload, a name and a Secret, and mounts it at /etc/flotilla/<name>. */}}
{{- define "flotilla.mountSecret" -}}
{{- $workload := index . 0 -}}
{{- $name := index . 1 -}}
{{- $volume := dict "name" $name "secret" (dict "secretName" (index . 2)) -}}
{{- $mount := dict "name" $name "mountPath" (print "/etc/flotilla/" $name) "readOnly" true -}}
{{- $_ := set $workload "volumes" (append ($workload.volumes | default list) $volume) -}}
{{- $_ = set $workload "volumeMounts" (append ($workload.volumeMounts | default list) $mount) -}}
{{- end -}}

{{- define "flotilla.tokenVolume" -}}
name: api-access
projected:
  sources:
    - serviceAccountToken: {path: token}
    - configMap:
        name: kube-root-ca.crt
        items: [{key: ca.crt, path: ca.crt}]
    - downwardAPI:
        items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
{{- end -}}
