# Each image is <registry>/<binary>:<tag>.
image:
  registry: localhost/flotilla
  # Empty is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# These apply to every controller. Repeat a key under a controller, or under a COSI driver, to
# replace it there.
common:
  # Empty is the release's. Any other must exist.
  namespace: ""
  # More flags, after the chart's own. The last of a repeated single-valued flag wins.
  args: []
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  # More containers. They get no ServiceAccount token, unless they mount the volume api-access.
  containers: []
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Empty prefers a node for each replica.
  topologySpreadConstraints: []
  priorityClassName: ""
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
  livenessProbe: {periodSeconds: 20, timeoutSeconds: 5}
  readinessProbe: {periodSeconds: 5, timeoutSeconds: 5}
  # The spec of its PodDisruptionBudget, or false for none.
  disruptionBudget: {maxUnavailable: 1}

auditManager:
  enabled: true
  # Installs the CRDs that nobody else has installed. No uninstall or upgrade deletes one.
  crds: true
  # null leaves the number to `kubectl scale`.
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  # The kinds of policy to audit, such as [Constraint, PodSecurity]. Empty for all.
  policyKinds: []
  policyReports:
    # Writes PolicyReports, and grants the permission to.
    enabled: false
    crds: true
  openReports:
    # Writes the same as Reports of openreports.io, and grants the permission to.
    enabled: false
    crds: true
  # Exports violations through a Connection. Its disk driver also needs volumes, and a reader in containers.
  export:
    enabled: false
    connection: audit-connection
    channel: audit-channel
  externalData:
    # A kubernetes.io/tls Secret, which it shows to providers.
    clientCertificateSecret: ""

tokenRequestor:
  enabled: true
  replicas: 1
  # With more than one shard, the replicas share the work. With one, all but the leader stand by.
  shards: 1
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
  # SOURCE_NS=NS/NAME: the accounts and the target Secrets that a Secret may name. @ is its own namespace.
  # Each defaults to ["*=@/*"] within one cluster. With targetKubeconfigSecret, `allow` is required and
  # `allowTarget` defaults to [], which permits no target Secret.
  # allow: ["team-a=apps/*"]
  # allowTarget: ["team-a=apps/*"]
  # The permissions for target Secrets, and for flotilla/cleanup.
  targetSecrets: true
  cleanup: true
  # A Secret whose key `kubeconfig` leads to the cluster of the accounts. With it, the controller
  # gets no permission on accounts in this cluster.
  targetKubeconfigSecret: ""

cosiController:
  enabled: true
  # COSI's CRDs, which the sidecars need too.
  crds: true
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}

cosiSidecar:
  enabled: true
  replicas: 1
  shards: 1
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
  # Each entry is a Deployment: cosi-sidecar for `default`, and cosi-sidecar-<key> for the others.
  # While there is none, cosi-sidecar is installed with no replicas.
  drivers: {}
  #   default:
  #     # A container in the sidecar's pod, which serves $COSI_ENDPOINT. Without an image it is cosi-driver.
  #     container:
  #       envFrom: [{secretRef: {name: cosi-driver}}]
  #   archive:
  #     endpoint: tls://driver.storage.svc:9000
  #     # A Secret with ca.crt, and a kubernetes.io/tls Secret. Both are optional.
  #     caSecret: archive-ca
  #     clientCertificateSecret: archive-client
  #     replicas: 2

scanOperator:
  enabled: true
  crds: true
  replicas: 1
  shards: 1
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
  # The store of results. Until it is set, here or through env or envFrom, scan-operator is
  # installed with no replicas.
  s3:
    # HOST, without a scheme or a port.
    endpoint: ""
    # 0 is the scheme's own.
    port: 0
    tls: true
    bucket: ""
    # A Secret with the keys `accesskey` and `secretkey`.
    keySecret: ""
    # aws-iam uses the AWS SDK's credential chain in place of keys.
    authType: ""
  # Queue limits, pod defaults and discovery: config.yaml of the ConfigMap scan-operator.
  # With `discovery` in it, the chart grants the permissions for that.
  config: {}
  openReports:
    # Writes each schedule's findings to a Report of openreports.io, and grants the permission to.
    enabled: false
    crds: true

monitoring:
  # These two need the Prometheus operator's CRDs.
  serviceMonitor: false
  prometheusRule: false
  # A ConfigMap with the label grafana_dashboard, for Grafana's sidecar.
  dashboard: false
  # For all three, such as the label that your Prometheus selects by.
  labels: {}
  interval: 30s
