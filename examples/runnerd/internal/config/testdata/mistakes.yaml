name: acme
name: other
max: 3
pools:
  - name: infra
    max: 5
    min: 9
    idle_timeout: 5m
    startTimeout: 300
    image: hashicorp/tfc-agent
    provider:
      terraform:
        url: https://tfe.example
        organization: acme
        agentPool: infra
        tokenEnv: $TFE_TOKEN
        rotateAfter: 1h
        agentDeployment: {replicas: 1}
    backend:
      kubernetes:
        podTemplate:
          nodeSelector: {disk: ssd}
          spec:
            containers:
              - name: runner
                volumeMount: []
  - name: infra
    maks: 2
    schedule:
      zone: London
      windows: [{days: [weekdays], from: 9am}]
    provider:
      scalr: {url: "https://acme.scalr.io", tokenEnv: T, tokenFile: t, agentPool: a, webhook: {path: /api/status}}
    backend: {docker: {}, process: {}}
    runner:
      env: {"A=B": c}
    rules: [{pattern: "(", cause: mine}]
  - name: linux
    max: 2
    provider:
      github: {url: "https://github.com/acme", tokenEnv: T, webhook: {secretEnv: S}}
    backend: {docker: {pullPolicy: sometimes}}
  - name: copy
    max: 2
    provider:
      github: {url: "https://github.com/acme/", tokenEnv: T, scaleSet: Linux, pollInterval: 1m}
    backend: {process: {}}
    runner:
      sidecars: [{name: db, image: postgres}]
