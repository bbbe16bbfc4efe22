package kubernetes

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/runnerkit/runnerkit/runner"
)

// Render returns the objects that Start would send.
func (b *Backend) Render(spec runner.Spec) (*corev1.Pod, *corev1.Secret, error) {
	m, err := b.render(context.Background(), spec)
	return m.pod, m.secret, err
}

// Instance translates a pod.
func (b *Backend) Instance(pod *corev1.Pod) runner.Instance { return b.instance(pod) }

// CloseIdleConnections ends the goroutines of a Backend that has connected.
func (b *Backend) CloseIdleConnections() {
	utilnet.CloseIdleConnectionsFor(b.connector.client.rest.Client.Transport)
}
