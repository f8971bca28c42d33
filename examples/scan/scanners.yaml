# Images under localhost/ are those that `cargo xtask e2e` builds.
apiVersion: execution.securecodebox.io/v1
kind: ScanType
metadata:
  name: nmap
spec:
  extractResults: {type: open-ports, location: /home/securecodebox/ports.xml}
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 3600
      template:
        spec:
          restartPolicy: OnFailure
          containers:
            - name: nmap
              image: localhost/flotilla/nmap:example
              imagePullPolicy: IfNotPresent
              command: [/usr/bin/nmap, -oX, /home/securecodebox/ports.xml]
              securityContext: {runAsNonRoot: true, readOnlyRootFilesystem: true}
---
# Connects to the ports that it is given, and needs nothing installed.
apiVersion: execution.securecodebox.io/v1
kind: ScanType
metadata:
  name: probe
spec:
  extractResults: {type: open-ports, location: /home/securecodebox/ports.xml}
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 3600
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: probe
              image: localhost/flotilla/probe:example
              imagePullPolicy: IfNotPresent
              command: [/scan-steps, probe, -oX, /home/securecodebox/ports.xml]
              securityContext: {runAsNonRoot: true, readOnlyRootFilesystem: true}
