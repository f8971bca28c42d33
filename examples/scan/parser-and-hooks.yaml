# All three are crates/lurker/examples/scan-steps.rs.
apiVersion: execution.securecodebox.io/v1
kind: ParseDefinition
metadata:
  name: open-ports
spec:
  image: localhost/flotilla/parse:example
  imagePullPolicy: IfNotPresent
---
# Raises every finding to MEDIUM.
apiVersion: execution.securecodebox.io/v1
kind: ScanCompletionHook
metadata:
  name: triage
spec:
  type: ReadAndWrite
  priority: 10
  image: localhost/flotilla/triage:example
  imagePullPolicy: IfNotPresent
---
# Prints the findings, after triage.
apiVersion: execution.securecodebox.io/v1
kind: ScanCompletionHook
metadata:
  name: report
spec:
  type: ReadOnly
  image: localhost/flotilla/report:example
  imagePullPolicy: IfNotPresent
