version: 1
name: acme
listen: 0.0.0.0:8080
auth:
  tokenFile: /run/secrets/api
  publicStatus: true
webhookListen: :8081
elector:
  kubernetes:
    namespace: ops
    kubeconfig: /etc/kube/ops
    context: ops
    leaseDuration: 30s
tracing:
  endpoint: http://localhost:4318
lookInterval: 20s
callTimeout: 45s
budgets:
  - name: cluster
    runners: 50
    cpu: 64
    memory: 256Gi
pools:
  - name: linux
    provider:
      github:
        url: https://github.example/acme
        apiUrl: https://api.github.example/v3
        app:
          id: "12345"
          installationId: 77
          keyFile: /run/secrets/app.pem
        scaleSet: ubuntu
        group: builders
        labels: [x64]
        pollInterval: 10s
    backend:
      kubernetes:
        namespace: ci
        podTemplate:
          spec:
            nodeSelector:
              disk: ssd
            serviceAccountName: jobs
        pullPolicy: Always
        pullSecrets: [registry]
        cacheClaim:
          resources:
            requests:
              storage: 20Gi
        protectBusy: true
        childLabels: [owner]
        kubeMode:
          workClaim:
            storageClassName: fast
    runner:
      image: ghcr.io/actions/actions-runner:latest
      cpu: 0.5
      memory: 4GB
    min: 1
    max: 20
    spare: 2
    utilization: 0.5
    scaleDownDelay: 10m
    schedule:
      zone: Europe/London
      windows:
        - name: holiday
          dates: ["2026-12-24"]
          max: 0
        - name: office
          days: [Mon-Fri]
          from: 09:00
          to: 18:00
          spare: 3
          min: 4
    startTimeout: 3m
    idleTimeout: 0s
    jobTimeout: 6h
    maxAge: 24h
    stopGrace: 2h
    keepFailed: 15m
    budget: cluster
    priority: 5
    weight: 3
    metadata:
      team: platform
    rules:
      - pattern: licence .* expired
        cause: licence
        message: the licence has expired
        hint: Renew it.
  - name: polled
    provider:
      github:
        url: https://github.example/acme
        apiUrl: https://api.github.example/v3
        app:
          id: "12345"
          installationId: 77
          keyFile: /run/secrets/app.pem
        labels: [self-hosted, docker]
        poll:
          repositories: [acme/app]
        pollInterval: 10s
        webhook:
          path: /webhooks/github
          secretEnv: HOOK_SECRET
    backend:
      docker:
        host: tcp://docker.example:2376
        certDir: /etc/docker/certs
        platform: linux/arm64
        pullPolicy: Never
        registries:
          - host: registry.example
            username: robot
            passwordEnv: REGISTRY_PASSWORD
          - host: mirror.example
            username: robot
            passwordFile: /run/secrets/mirror
        containerConfig:
          User: "1001"
        hostConfig:
          CapDrop: [NET_RAW]
          ShmSize: 1073741824
        publishIp: 192.0.2.7
        minFreeBytes: 0
    runner:
      image: registry.example/runner:2
      command: [/run.sh]
      args: [--once]
      env:
        TZ: UTC
      secrets:
        NPM_TOKEN:
          env: NPM_TOKEN
      files:
        - path: hook.sh
          content: |
            #!/bin/sh
          executable: true
          pathEnv: [HOOK]
          shared: true
        - path: id_ed25519
          secret:
            file: /run/secrets/ssh
      volumes:
        - name: tools
          path: /opt/tools
          cache: true
      setup:
        - name: fetch
          command: [cp, /a, /tools/a]
          mounts:
            - volume: tools
              path: /tools
      sidecars:
        - name: db
          image: postgres:17
          privileged: true
          ready: [pg_isready]
          readyTimeout: 1m
      network:
        proxy: http://proxy.example:3128
        noProxy: [.example]
      dockerInDocker:
        image: docker:28-dind
        args: [--mtu=1400]
    max: 5
  - name: hooks
    provider:
      github:
        url: https://github.com/acme
        app:
          id: Iv1.abc
          keyEnv: APP_KEY
        network:
          proxy: http://proxy.example:3128
        scaleSet: hooks
    backend:
      kubernetes:
        podTemplate:
          spec:
            serviceAccountName: jobs
        kubeMode:
          noVolume: true
    runner:
      image: ghcr.io/actions/actions-runner:latest
    max: 2
  - name: infra
    provider:
      terraform:
        address: https://tfe.example
        organization: acme
        tokenEnv: TFE_TOKEN
        agentPool: infra
        create: true
        sharedToken: true
        rotateAfter: 168h
        network:
          caFile: /etc/ssl/acme.pem
          proxyEnv: PROXY
        pollInterval: 5s
        idlePollInterval: 1m
        webhook:
          path: /webhooks/infra
          secretFile: /run/secrets/notifications
    backend:
      process:
        dir: /var/lib/runnerd
        install: /opt/tfc-agent
        user: agent
        maxLogBytes: 1Mi
        minFreeBytes: 1Gi
    max: 5
    reusable: true
  - name: scalr
    provider:
      scalr:
        url: https://acme.scalr.io
        tokenEnv: SCALR_TOKEN
        agentPool: infra
        network:
          proxyFile: /run/secrets/proxy
        pollInterval: 5s
        idlePollInterval: 1m
        requestsPerMinute: 200
        webhook:
          path: /webhooks/scalr
          secretEnv: SCALR_HOOK
    backend:
      docker: {}
    runner:
      image: scalr/agent:1.15.0
    max: 5
  - name: tools
    provider:
      direct: {}
    backend:
      process: {}
    max: 4
  - name: servers
    provider:
      direct:
        lease:
          timeLimit: 30m
          rsa: true
          variables: true
    backend:
      docker: {}
    runner:
      image: registry.example/server:1
      port: 9443
    max: 4
  - name: tofu
    provider:
      direct:
        lease:
          tfRunner: true
    backend:
      kubernetes: {}
    runner:
      image: registry.example/tf-runner:1
    max: 4
