//! Gatekeeper's K8sNativeValidation engine: Kubernetes' CEL.
