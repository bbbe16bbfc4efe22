name: acme
history: {postgres: {urlSecret: {name: database, key: url}}}
pools: []
