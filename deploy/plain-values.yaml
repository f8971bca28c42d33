# `cargo xtask generate` renders the chart with these values into the folders beside it.
auditManager:
  namespace: gatekeeper-system
tokenRequestor:
  namespace: flotilla-system
cosiController:
  namespace: cosi-system
cosiSidecar:
  namespace: cosi-system
  drivers:
    default:
      container:
        envFrom: [{secretRef: {name: cosi-driver}}]
scanOperator:
  namespace: securecodebox-system
  envFrom: [{secretRef: {name: scan-store}}]
