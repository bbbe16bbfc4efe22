# The values from which kubernetes.yaml is made.
image: {repository: registry.example/runnerd, tag: latest}
existingSecret: runnerd
config: |
  name: acme
  pools:
    - name: linux
      max: 20
      provider:
        github: {url: "https://github.com/acme", tokenFile: /run/secrets/runnerd/github-token}
      backend:
        kubernetes:
          # With no limit of its own, a LimitRange's default could fall below the request.
          podTemplate: {spec: {containers: [{name: runner, resources: {limits: {cpu: 1}}}]}}
      runner: {cpu: 1, memory: 2Gi}
