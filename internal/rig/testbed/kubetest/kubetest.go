// Package kubetest gives a test a fresh namespace of the cluster in KUBECONFIG, and
// a connection that has exactly the rights of the shipped Role.
package kubetest

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

const patience = 2 * time.Minute

// Namespace is a namespace of a test's own.
type Namespace struct {
	Name string
	// REST connects under the Role. Its connections are closed when the test ends.
	REST *rest.Config

	admin *rest.RESTClient
}

// New skips the test unless tests on a cluster were asked for. Otherwise it makes
// a namespace, which is deleted when the test ends.
func New(t testing.TB) *Namespace {
	t.Helper()
	testbed.Kubernetes(t)
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil).ClientConfig()
	require.NoError(t, err, "find the cluster")
	require.NoError(t, rest.LoadTLSFiles(config))
	config.Dial = closingDialer(t)
	n := &Namespace{Name: testbed.Name("runnerkit-test"), REST: rest.AnonymousClientConfig(config)}

	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)
	config.NegotiatedSerializer, config.QPS = serializer.NewCodecFactory(scheme).WithoutConversion(), -1
	config.WarningHandler = rest.NoWarnings{}
	n.admin, err = rest.UnversionedRESTClientFor(config)
	require.NoError(t, err)

	n.Must(t, http.MethodPost, "/api/v1/namespaces", "metadata: {name: "+n.Name+"}", nil)
	t.Cleanup(func() {
		// With no grace, since a runner's may be days.
		assert.NoError(t, n.Do(http.MethodDelete, "pods", "gracePeriodSeconds: 0", nil))
		assert.NoError(t, n.Do(http.MethodDelete, "/api/v1/namespaces/"+n.Name, "", nil))
	})
	rbac := "/apis/rbac.authorization.k8s.io/v1/namespaces/" + n.Name
	n.Must(t, http.MethodPost, "serviceaccounts", "metadata: {name: manager}", nil)
	n.Must(t, http.MethodPost, rbac+"/roles", kubernetes.Role(), nil)
	n.Must(t, http.MethodPost, rbac+"/rolebindings", `{metadata: {name: runnerkit}, roleRef: {kind: Role, name: runnerkit},
		subjects: [{kind: ServiceAccount, name: manager}]}`, nil)
	var issued struct{ Status struct{ Token string } }
	n.Must(t, http.MethodPost, "serviceaccounts/manager/token", "spec: {expirationSeconds: 7200}", &issued)
	n.REST.BearerToken = issued.Status.Token
	n.awaitUsable(t)
	return n
}

// awaitUsable waits for the Role to take effect, and for the account without which no pod is admitted.
func (n *Namespace) awaitUsable(t testing.TB) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		var review struct{ Status struct{ Allowed bool } }
		assert.NoError(t, n.Do(http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews",
			`spec: {user: "system:serviceaccount:`+n.Name+`:manager", resourceAttributes: {namespace: `+n.Name+`, verb: create, resource: pods}}`, &review))
		assert.True(t, review.Status.Allowed, "the Role is bound")
		assert.NoError(t, n.Do(http.MethodGet, "serviceaccounts/default", "", nil))
	}, patience, 100*time.Millisecond)
}

// StorageClass returns a class with one volume, which belongs to root as a new disk does. The node must be this machine.
func (n *Namespace) StorageClass(t testing.TB) *string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.Chmod(dir, 0o755))
	n.Must(t, http.MethodPost, "/api/v1/persistentvolumes", fmt.Sprintf(`{metadata: {name: %[1]s}, spec: {storageClassName: %[1]s,
		capacity: {storage: 10Gi}, accessModes: [ReadWriteOnce], local: {path: %[2]q},
		nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/os, operator: Exists}]}]}}}}`, n.Name, dir), nil)
	t.Cleanup(func() { n.Must(t, http.MethodDelete, "/api/v1/persistentvolumes/"+n.Name, "", nil) })
	return &n.Name
}

// RestrictedPod is the least pod template that [Namespace.Restrict] admits, in YAML.
const RestrictedPod = `{spec: {securityContext: {runAsNonRoot: true, runAsUser: 1001, seccompProfile: {type: RuntimeDefault}}, ` +
	`containers: [{name: runner, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}}`

// Restrict makes the namespace a production one: with the Pod Security level restricted, a quota and a LimitRange.
func (n *Namespace) Restrict(t testing.TB) {
	t.Helper()
	n.Must(t, http.MethodPatch, "/api/v1/namespaces/"+n.Name, "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}", nil)
	n.Must(t, http.MethodPost, "limitranges", `{metadata: {name: defaults}, spec: {limits: [{type: Container,
		defaultRequest: {cpu: 1m, memory: 8Mi}, default: {cpu: 2, memory: 1Gi}, max: {cpu: 4, memory: 4Gi}}]}}`, nil)
	n.Must(t, http.MethodPost, "resourcequotas", `{metadata: {name: quota}, spec: {hard: {pods: 200, secrets: 200,
		requests.cpu: 100, requests.memory: 100Gi, limits.cpu: 400, limits.memory: 200Gi}}}`, nil)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		var quota corev1.ResourceQuota
		assert.NoError(t, n.Do(http.MethodGet, "resourcequotas/quota", "", &quota))
		assert.Len(t, quota.Status.Used, len(quota.Spec.Hard), "the quota is counted")
		assert.ErrorContains(t, n.tryPod("1"), "violates PodSecurity")
	}, patience, 100*time.Millisecond)
}

// Relax undoes [Namespace.Restrict].
func (n *Namespace) Relax(t testing.TB) {
	t.Helper()
	n.Must(t, http.MethodPatch, "/api/v1/namespaces/"+n.Name, "metadata: {labels: {pod-security.kubernetes.io/enforce: privileged}}", nil)
	n.Must(t, http.MethodDelete, "limitranges/defaults", "", nil)
	n.Must(t, http.MethodDelete, "resourcequotas/quota", "", nil)
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.NoError(t, n.tryPod("1000")) }, patience, 100*time.Millisecond)
}

func (n *Namespace) tryPod(cpu string) error {
	return n.Do(http.MethodPost, "pods?dryRun=All",
		"{metadata: {name: trial}, spec: {containers: [{name: a, image: unused, resources: {requests: {cpu: "+cpu+"}}}]}}", nil)
}

// Config returns the settings of a backend that runs here, under the Role.
func (n *Namespace) Config() kubernetes.Config {
	return kubernetes.Config{Namespace: n.Name, REST: n.REST}
}

// Kubeconfig returns the path of a kubeconfig for another process, with this
// namespace as its default and the rights of the Role.
func (n *Namespace) Kubeconfig(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"test": {
			Server: n.REST.Host, CertificateAuthorityData: n.REST.CAData, TLSServerName: n.REST.ServerName, InsecureSkipTLSVerify: n.REST.Insecure,
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: n.REST.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test", Namespace: n.Name}},
		CurrentContext: "test",
	}, path))
	return path
}

// Proxy returns a connection under the Role that passes through a proxy, which can be cut.
func (n *Namespace) Proxy(t testing.TB) (*rest.Config, *testbed.Proxy) {
	t.Helper()
	server, err := url.Parse(n.REST.Host)
	require.NoError(t, err)
	address := server.Host
	if server.Port() == "" {
		address = net.JoinHostPort(server.Hostname(), "443")
	}
	proxy, config := testbed.NewProxy(t, "tcp", address), rest.CopyConfig(n.REST)
	config.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return n.REST.Dial(ctx, network, proxy.Address)
	}
	return config, proxy
}

// Do calls the API as an administrator. A relative path, such as "pods/name", is
// in this namespace's core group. The body is YAML or empty; the answer is decoded
// as JSON into any result but nil.
func (n *Namespace) Do(method, path, body string, result any) error {
	if path[0] != '/' {
		path = "/api/v1/namespaces/" + n.Name + "/" + path
	}
	request := n.admin.Verb(method).MaxRetries(0).RequestURI(path).Timeout(patience).SetHeader("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.SetHeader("Content-Type", "application/merge-patch+json")
	}
	if body != "" {
		text, err := yaml.YAMLToJSON([]byte(body))
		if err != nil {
			return err
		}
		request.Body(text)
	}
	response := request.Do(context.Background())
	if err := response.Error(); err != nil || result == nil {
		return err
	}
	answer, _ := response.Raw()
	return json.Unmarshal(answer, result)
}

// Must is [Namespace.Do], and fails the test on an error.
func (n *Namespace) Must(t testing.TB, method, path, body string, result any) {
	t.Helper()
	require.NoError(t, n.Do(method, path, body, result), "%s %s", method, path)
}

// Apply creates the objects of a file of manifests here, and returns their paths.
func (n *Namespace) Apply(t testing.TB, manifests string) (paths []string) {
	t.Helper()
	for text := range strings.SplitSeq(manifests, "\n---\n") {
		var object metav1.PartialObjectMetadata
		require.NoError(t, yaml.Unmarshal([]byte(text), &object))
		group := "/apis/" + object.APIVersion
		if object.APIVersion == "v1" {
			group = "/api/v1"
		}
		resource := group + "/namespaces/" + n.Name + "/" + strings.ToLower(object.Kind) + "s"
		n.Must(t, http.MethodPost, resource+"?fieldValidation=Strict", text, nil)
		paths = append(paths, resource+"/"+object.Name)
	}
	return paths
}

// Log returns the log of a pod's only container.
func (n *Namespace) Log(t testing.TB, pod string) string {
	t.Helper()
	log, err := n.admin.Get().AbsPath("/api/v1/namespaces", n.Name, "pods", pod, "log").DoRaw(t.Context())
	require.NoError(t, err)
	return string(log)
}

// Objects returns the namespace's pods and Secrets, as "pods/name" and "secrets/name".
func (n *Namespace) Objects() ([]string, error) {
	var names []string
	for _, resource := range []string{"pods", "secrets"} {
		var list metav1.PartialObjectMetadataList
		if err := n.Do(http.MethodGet, resource, "", &list); err != nil {
			return nil, err
		}
		for _, item := range list.Items {
			names = append(names, resource+"/"+item.Name)
		}
	}
	return names, nil
}

// AwaitEmpty waits until no pod and no Secret is left.
func (n *Namespace) AwaitEmpty(t testing.TB) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		left, err := n.Objects()
		assert.NoError(t, err)
		assert.Empty(t, left, "left behind")
	}, patience, 200*time.Millisecond)
}

// closingDialer closes its connections when the test ends, which ends their goroutines.
func closingDialer(t testing.TB) func(ctx context.Context, network, address string) (net.Conn, error) {
	var mu sync.Mutex
	var open []net.Conn
	t.Cleanup(func() {
		mu.Lock()
		defer mu.Unlock()
		for _, conn := range open {
			_ = conn.Close()
		}
	})
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			open = append(open, conn)
		}
		return conn, err
	}
}
