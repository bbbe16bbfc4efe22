package tfrunner_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/internal/rig/testbed/kubetest"
	"github.com/runnerkit/runnerkit/providers/direct"
	"github.com/runnerkit/runnerkit/providers/direct/tfrunner"
	"github.com/runnerkit/runnerkit/registration/mtls"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

func Example() {
	backend, err := kubernetes.New(kubernetes.Config{Namespace: "tofu", PodTemplate: tfrunner.PodTemplate()})
	if err != nil {
		log.Fatal(err)
	}
	dispatcher, err := direct.NewDispatcher(direct.Config{})
	if err != nil {
		log.Fatal(err)
	}
	provider, err := dispatcher.Leases(tfrunner.LeaseConfig())
	if err != nil {
		log.Fatal(err)
	}
	manager, err := runner.NewManager(runner.Config{Name: "acme", Pools: []runner.Pool{
		{Name: "tofu", Provider: provider, Backend: backend, Max: 20},
	}})
	if err != nil {
		log.Fatal(err)
	}
	// Now run the manager, and lease runners from the dispatcher.
	fmt.Println(manager.Status().Pool("tofu").Backend, provider.Describe().Runner.Args)
	// Output: kubernetes [--grpc-port 30000]
}

func TestCredentialsHaveTheFormThatTFRunnerReads(t *testing.T) {
	config := tfrunner.LeaseConfig()
	ca, err := mtls.NewCA()
	require.NoError(t, err)
	credentials, err := ca.Issue(t.Context(), mtls.Request{Name: "r1", RSA: config.RSA})
	require.NoError(t, err)
	template, err := config.Deliver("r1", credentials)
	require.NoError(t, err)

	assert.Equal(t, []string{"--grpc-port", "30000", "--tls-secret-name", "r1"}, config.Runner.Merge(template).Args)
	kinds := map[string]string{}
	for _, file := range template.Files {
		kinds[file.Path], _, _ = strings.Cut(strings.TrimPrefix(string(file.Data()), "-----BEGIN "), "-----")
		assert.NotContains(t, file.Content, "PRIVATE", "a key must be a secret")
	}
	assert.Equal(t, map[string]string{
		"ca.crt": "CERTIFICATE", "ca.key": "RSA PRIVATE KEY", "tls.crt": "CERTIFICATE", "tls.key": "RSA PRIVATE KEY",
	}, kinds)
}

func TestRunnerFetchesItsSecretUnderTheShippedRightsInARestrictedNamespace(t *testing.T) {
	namespace := kubetest.New(t)
	namespace.Must(t, http.MethodPatch, "/api/v1/namespaces/"+namespace.Name, "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}", nil)
	manifest, err := os.ReadFile("rbac.yaml")
	require.NoError(t, err)
	rbac := "/apis/rbac.authorization.k8s.io/v1/namespaces/" + namespace.Name
	objects := strings.Split(string(manifest), "\n---\n")
	for i, path := range []string{"serviceaccounts", rbac + "/roles", rbac + "/rolebindings"} {
		namespace.Must(t, http.MethodPost, path, objects[i], nil)
	}
	image := testbed.NewRegistry(t, testbed.RegistryConfig{}).Push(t, "tf-runner", testbed.Image{
		Entrypoint: []string{"/server"}, Files: map[string][]byte{"/server": testbed.Program(t, "../../../internal/rig/testserver/main")},
	})

	config := namespace.Config()
	config.PodTemplate = tfrunner.PodTemplate()
	backend, err := kubernetes.New(config)
	require.NoError(t, err)
	dispatcher, err := direct.NewDispatcher(direct.Config{})
	require.NoError(t, err)
	provider, err := dispatcher.Leases(tfrunner.LeaseConfig())
	require.NoError(t, err)
	manager, err := runner.NewManager(runner.Config{Name: "preset", Pools: []runner.Pool{
		{Name: "tofu", Provider: provider, Backend: backend, Max: 1, Runner: runner.Template{Image: image}},
	}})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	stopped := make(chan error, 1)
	go func() { stopped <- manager.Run(ctx) }()

	lease, err := dispatcher.Lease(ctx, direct.LeaseRequest{Key: "state"})
	require.NoError(t, err)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: lease.TLS, DisableKeepAlives: true}, Timeout: time.Minute}
	response, err := client.Get("https://" + lease.Address + "/name")
	require.NoError(t, err)
	defer response.Body.Close()
	name, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Equal(t, lease.Runner, string(name))
	var secret corev1.Secret
	namespace.Must(t, http.MethodGet, "secrets/"+lease.Runner, "", &secret)
	assert.Equal(t, []string{"ca.crt", "ca.key", "tls.crt", "tls.key"}, slices.Sorted(maps.Keys(secret.Data)))

	lease.Release()
	require.NoError(t, manager.Drain(ctx))
	require.NoError(t, <-stopped)
	namespace.AwaitEmpty(t)
}
