name: acme
stateDir: /var/lib/runnerd
pools: []
