replicaCount: 3
image: {tag: 1.15.0}
agent:
  url: https://acme.scalr.io
  token: hunter2-scalr
  tokenExistingSecret: {name: scalr, key: token}
extraEnv: {TZ: UTC}
resources: {requests: {cpu: 1}}
persistence: {enabled: true}
nameOverride: ""
