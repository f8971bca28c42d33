# Tokens in the source, in Argo CD's config, in a kubeconfig and in a target Secret.
programs:
  token-requestor: [--namespace=RUN, --target-server-url=https://api.example.com]
soak: true
issues: token
compare:
  - /api/v1/namespaces/RUN/secrets
  - /api/v1/namespaces/RUN/serviceaccounts
varying: [flotilla/request-hash]
steps:
  - name: create
    do:
      - send: POST /api/v1/namespaces/RUN/secrets
        body:
          metadata:
            name: plain-LIFE
            labels: {resources.gardener.cloud/purpose: token-requestor}
            annotations:
              serviceaccount.resources.gardener.cloud/name: kept
              serviceaccount.resources.gardener.cloud/namespace: RUN
              serviceaccount.resources.gardener.cloud/labels: '{"team": "a"}'
      - send: POST /api/v1/namespaces/RUN/secrets
        body:
          metadata:
            name: config-LIFE
            labels: {resources.gardener.cloud/purpose: token-requestor}
            annotations:
              serviceaccount.resources.gardener.cloud/name: config-LIFE
              serviceaccount.resources.gardener.cloud/namespace: RUN
              flotilla/kubeconfig-key: value
              flotilla/cleanup: "true"
    expect:
      - secrets/plain-LIFE data.token=<new, for 43200s as system:serviceaccount:RUN:kept>
      - <new, for 43200s as system:serviceaccount:RUN:config-LIFE>
      - serviceaccounts/kept metadata.labels.team=a
  - name: change
    do:
      - send: PATCH /api/v1/namespaces/RUN/secrets/plain-LIFE
        body:
          metadata:
            labels: {argocd.argoproj.io/secret-type: cluster}
            annotations:
              flotilla/argocd-cluster: "true"
              serviceaccount.resources.gardener.cloud/token-renew-timestamp: null
              serviceaccount.resources.gardener.cloud/labels: '{"team": "b"}'
      - send: PATCH /api/v1/namespaces/RUN/secrets/config-LIFE
        body:
          metadata:
            annotations:
              serviceaccount.resources.gardener.cloud/token-expiration-duration: 1h
              token-requestor.resources.gardener.cloud/target-secret-name: target-LIFE
              token-requestor.resources.gardener.cloud/target-secret-namespace: RUN
    expect:
      - 'secrets/plain-LIFE data.config={"bearerToken":"<new'
      - "!data.token"
      - serviceaccounts/kept metadata.labels.team=b
      - <new, for 3600s as system:serviceaccount:RUN:config-LIFE>
      - secrets/target-LIFE data.value=
      - secrets/config-LIFE data.value=
      - "!for 43200s as system:serviceaccount:RUN:config-LIFE>"
  - name: repair
    do:
      - send: DELETE /api/v1/namespaces/RUN/serviceaccounts/kept
      - send: DELETE /api/v1/namespaces/RUN/secrets/target-LIFE
    expect:
      - 'secrets/plain-LIFE data.config={"bearerToken":"<new'
      - <new, for 3600s as system:serviceaccount:RUN:config-LIFE>
  - name: delete
    do:
      - send: DELETE /api/v1/namespaces/RUN/secrets/plain-LIFE
      - send: DELETE /api/v1/namespaces/RUN/secrets/config-LIFE
    expect: ["!LIFE", serviceaccounts/kept]
