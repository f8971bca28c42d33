namespace: production
resources:
  - ../base
images:
  - name: web
    newTag: latest
