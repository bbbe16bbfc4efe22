package kubernetes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

// The values are those of the first release. A change replaces every idle runner at an upgrade.
func TestUnchangedSettingsKeepTheirRevision(t *testing.T) {
	revision := func(config kubernetes.Config) string {
		made, err := kubernetes.New(config)
		require.NoError(t, err)
		return made.Describe().Revision
	}
	assert.Equal(t, "c153950ca91eea65", revision(kubernetes.Config{}))
	assert.Equal(t, "128565f3d59e532a", revision(kubernetes.Config{
		Namespace: "ci", Kubeconfig: "/absent/config", Context: "test", PullPolicy: corev1.PullAlways, PullSecrets: []string{"registry"},
		ProtectBusy: true, ChildLabels: []string{"runner-pod"},
		CacheClaim:  corev1.PersistentVolumeClaimSpec{StorageClassName: new("fast")},
		PodTemplate: corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeSelector: map[string]string{"disk": "ssd"}, ServiceAccountName: "jobs"}},
	}))
}
