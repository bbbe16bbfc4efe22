// Package kubernetes runs runners as bare pods, and elects a leader with a Lease.
// It needs no custom resource and no operator, only the Role in role.yaml.
//
// Each runner is a pod that never restarts and a Secret, both named as the
// runner. The Secret holds its secret variables and its files; a file whose path
// is a plain name, such as "tls.crt", has that name as its key. The runner's own
// container is called "runner".
//
// [New] makes the [runner.Backend], and [NewElector] the [runner.Elector].
package kubernetes

import _ "embed" // For the Role.

//go:embed role.yaml
var role string

// Role returns the YAML of the namespaced Role that grants all that this package needs.
func Role() string { return role }
