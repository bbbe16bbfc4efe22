// Package kube is the daemon's own small client of Kubernetes, for the few objects
// that are not runners: its state, and the Secrets that its config names.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const callTimeout = 10 * time.Second

// Cluster says how to reach one namespace. Its zero value finds what kubectl
// would, or else the pod in which this process runs.
type Cluster struct{ Namespace, Kubeconfig, Context string }

// Resource is a kind of object.
type Resource struct{ api, plural string }

// The resources in use.
var (
	ConfigMaps = Resource{"/api/v1", "configmaps"}
	Secrets    = Resource{"/api/v1", "secrets"}
	Pods       = Resource{"/api/v1", "pods"}
	Claims     = Resource{"/api/v1", "persistentvolumeclaims"}
	Leases     = Resource{"/apis/coordination.k8s.io/v1", "leases"}
)

// String returns r as kubectl takes it.
func (r Resource) String() string { return r.plural }

// Client connects on first use, so that a mended kubeconfig is picked up. Its
// errors are those of k8s.io/apimachinery/pkg/api/errors.
type Client struct {
	cluster Cluster

	mu        sync.Mutex
	rest      *rest.RESTClient
	namespace string
}

// NewClient does no I/O.
func NewClient(cluster Cluster) *Client { return &Client{cluster: cluster} }

func (c *Client) connect() (*rest.RESTClient, string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.rest != nil {
		return c.rest, c.namespace, nil
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules, rules.WarnIfAllMissing = c.cluster.Kubeconfig, nil, false
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: c.cluster.Context})
	config, err := loader.ClientConfig()
	if err != nil {
		return nil, "", fmt.Errorf("find the cluster: %w", err)
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, "", fmt.Errorf("find the namespace: %w", err)
	}
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent, config.QPS, config.WarningHandlerWithContext = "runnerd", -1, rest.NoWarnings{}
	c.namespace = cmp.Or(c.cluster.Namespace, namespace)
	c.rest, err = rest.UnversionedRESTClientFor(config)
	return c.rest, c.namespace, err
}

// Call is one request.
type Call struct {
	Method   string
	Resource Resource
	// Name is empty for a call about the whole collection, which Selector may narrow by labels.
	Name, Selector string
	// Body is sent and Into is filled, as JSON. Either may be nil.
	Body, Into any
}

// Do tries the call once.
func (c *Client) Do(ctx context.Context, call Call) error {
	client, namespace, err := c.connect()
	if err != nil {
		return err
	}
	request := client.Verb(call.Method).MaxRetries(0).AbsPath(call.Resource.api).Namespace(namespace).Resource(call.Resource.plural)
	if call.Name != "" {
		request.Name(call.Name)
	}
	if call.Selector != "" {
		request.Param("labelSelector", call.Selector)
	}
	if call.Body != nil {
		body, err := json.Marshal(call.Body)
		if err != nil {
			return err
		}
		request.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	result := request.Do(ctx)
	if err := result.Error(); err != nil || call.Into == nil {
		return err
	}
	answer, _ := result.Raw() // Its error is the one above.
	return json.Unmarshal(answer, call.Into)
}
