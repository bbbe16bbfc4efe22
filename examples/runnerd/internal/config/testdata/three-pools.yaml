name: acme                 # marks everything that this manager creates
listen: 127.0.0.1:8080     # dashboard, /api/status, /metrics, /healthz, /readyz
pools:
  - name: linux            # by default also the scale set's name: `runs-on: linux`
    min: 0
    max: 20
    spare: 1
    idleTimeout: 5m
    startTimeout: 5m
    provider:
      github: {url: "https://github.com/acme", tokenEnv: GITHUB_TOKEN}   # or tokenFile, or app; scale set by default
    backend:
      kubernetes: {namespace: ci, podTemplate: {spec: {nodeSelector: {disk: ssd}}}}   # KUBECONFIG, or in-cluster
    runner: {cpu: 2, memory: 4Gi, env: {TZ: UTC}}
  - name: infra
    max: 5
    provider:
      terraform: {address: "https://app.terraform.io", organization: acme, agentPool: infra, tokenFile: /run/secrets/tfe}
    backend:
      docker: {}           # DOCKER_HOST
    runner: {image: "hashicorp/tfc-agent:1.28"}
  - name: scalr
    max: 5
    provider:
      scalr: {url: "https://acme.scalr.io", agentPool: infra, tokenEnv: SCALR_TOKEN}
    backend:
      process: {dir: /var/lib/runnerd}
    runner: {command: [/usr/bin/scalr-agent, run]}   # replaces the image's entrypoint and arguments
