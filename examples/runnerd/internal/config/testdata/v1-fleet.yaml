name: acme
budgets:
  - {name: company, runners: 100}
  - {name: red, runners: 30, parent: company}
pools:
  - name: linux
    max: 50
    budget: red
    rollback: true
    fallbackAfter: 20s
    forecast: {warm: 0.9}
    provider: {github: {url: "https://github.com/acme", tokenEnv: GITHUB_TOKEN}}
    backends:
      - {name: spot, max: 40, kubernetes: {namespace: ci}}
      - {name: host, docker: {}, runner: {memory: 4Gi}}
  - name: tools
    max: 8
    provider: {direct: {images: ["registry.example/tools/*"], maxCpu: 4, maxMemory: 16Gi, keepResults: 2h}}
    backend: {docker: {}}
    runner: {image: "registry.example/tools/base:1"}
auth: {tokenEnv: GITHUB_TOKEN}
