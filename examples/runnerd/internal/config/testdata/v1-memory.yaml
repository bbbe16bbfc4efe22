name: acme
stateDir: /var/lib/runnerd
pools:
  - name: linux
    max: 1
    paused: true
    provider: {github: {url: "https://github.com/acme", tokenEnv: GITHUB_TOKEN}}
    backend: {docker: {}}
