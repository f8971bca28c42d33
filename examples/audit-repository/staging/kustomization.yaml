namespace: staging
resources:
  - ../base
images:
  - name: web
    newTag: "1.4"
