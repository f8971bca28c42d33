apiVersion: externaldata.gatekeeper.sh/v1beta1
kind: ProviderResponse
metadata:
  name: signatures
response:
  systemError: the key store is sealed
