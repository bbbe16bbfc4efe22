// Package e2e holds the tests that put everything together: a Manager, a provider,
// its service's fake on a socket, a real backend, and stand-in runners or GitHub's own.
//
// They always run on the process backend, and on Docker and Kubernetes when asked
// to: see package testbed. Each provider has a test file here, and a role in the
// program in directory standin.
//
// The setting is a hostile one. Containers are not root, and pods run under the Pod Security
// level restricted, a quota and a LimitRange. On the process backend, a Manager that has a
// process of its own is not root.
//
// The soak, in the files named soak*, drives runnerd itself, and needs Linux.
package e2e
