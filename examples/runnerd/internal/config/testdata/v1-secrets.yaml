name: acme
pools:
  - name: linux
    max: 1
    provider:
      github:
        url: https://github.com/acme
        app: {id: "1", keySecret: {name: hub, key: github_app_private_key, namespace: arc}}
        poll: {}
        labels: [linux]
        webhook: {secretSecret: {name: hub, key: webhook}}
        network:
          caConfigMap: {name: trust, key: ca.crt}
          caSecret: {name: trust, key: ca.crt}
          proxySecret: {name: proxy, key: url}
    backend:
      docker:
        registries: [{host: registry.example, username: ci, passwordSecret: {name: registry, key: password}}]
    runner:
      secrets: {NPM_TOKEN: {secret: {name: npm, key: token}}}
      dockerInDocker: {cpu: 2, memory: 4Gi}
  - name: arc
    max: 1
    provider: {github: {url: "https://github.com/acme", tokenSecret: {name: hub}}}
    backend: {kubernetes: {namespace: arc}}
