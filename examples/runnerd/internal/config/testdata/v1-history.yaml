name: acme
history:
  postgres: {urlEnv: DATABASE_URL}
  keep: 30d
pools:
  - name: linux
    max: 2
    hourlyPrice: 0.24
    provider: {github: {url: "https://github.com/acme", tokenEnv: GITHUB_TOKEN}}
    backends:
      - {name: spot, hourlyPrice: 0.08, kubernetes: {namespace: ci}}
      - {name: host, docker: {}}
