# The config of runnerd demo, which fills in the words that begin with a dollar sign.
name: demo
listen: $LISTEN
auth: {publicStatus: $PUBLIC}
lookInterval: 5s
x-backend: &here
  process: {dir: runners, minFreeBytes: 0}
stateDir: state
pools:
  - name: linux
    max: 8
    spare: 1
    idleTimeout: 10s
    provider: &github
      github: {url: "$GITHUB/acme", tokenFile: github-token}
    backends:
      - {name: spot, max: 5, hourlyPrice: 0.12, process: {dir: spot, minFreeBytes: 0}}
      - {name: steady, hourlyPrice: 0.36, process: {dir: steady, minFreeBytes: 0}}
    runner:
      command: [$PROGRAM, stand-in, github-slow]
      env: &anyUser {RUNNER_ALLOW_RUNASROOT: 1}
  - name: infra
    max: 3
    hourlyPrice: 0.18
    idleTimeout: 10s
    provider:
      terraform: {address: "$TERRAFORM", organization: acme, agentPool: infra, tokenFile: terraform-token}
    backend: *here
    runner: {command: [$PROGRAM, stand-in, terraform]}
  - name: scalr
    max: 3
    hourlyPrice: 0.18
    reusable: true
    idleTimeout: 20s
    provider:
      scalr: {url: "$SCALR", agentPool: infra, tokenFile: scalr-token}
    backend: *here
    runner: {command: [$PROGRAM, stand-in, scalr]}
  - name: legacy
    max: 2
    provider: *github
    backend: *here
    runner: {command: [$PROGRAM, stand-in, github-outdated], env: *anyUser}
