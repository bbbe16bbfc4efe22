name: acme
history: {postgres: {urlFile: /run/secrets/database}}
pools: []
