apiVersion: v1
kind: Namespace
metadata:
  name: ci
---
# A token under the key `token`.
apiVersion: v1
kind: Secret
metadata:
  name: deployer-token
  namespace: ci
  labels:
    resources.gardener.cloud/purpose: token-requestor
  annotations:
    serviceaccount.resources.gardener.cloud/name: deployer
    serviceaccount.resources.gardener.cloud/namespace: ci
    serviceaccount.resources.gardener.cloud/token-expiration-duration: 1h
---
# A whole kubeconfig under the key `kubeconfig`. The controller needs --target-server-url.
apiVersion: v1
kind: Secret
metadata:
  name: gitops-kubeconfig
  namespace: ci
  labels:
    resources.gardener.cloud/purpose: token-requestor
  annotations:
    serviceaccount.resources.gardener.cloud/name: gitops
    serviceaccount.resources.gardener.cloud/namespace: ci
    flotilla/generate-kubeconfig: "true"
---
# Refused by default: the account is in another namespace.
apiVersion: v1
kind: Secret
metadata:
  name: overreach
  namespace: ci
  labels:
    resources.gardener.cloud/purpose: token-requestor
  annotations:
    serviceaccount.resources.gardener.cloud/name: admin
    serviceaccount.resources.gardener.cloud/namespace: kube-system
