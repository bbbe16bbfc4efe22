package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/runner"
)

// The resources in use.
const (
	pods    = "pods"
	secrets = "secrets"
	events  = "events"
	claims  = "persistentvolumeclaims"
	leases  = "leases"
)

// cluster says how to reach one namespace.
type cluster struct {
	namespace, kubeconfig, context string
	rest                           *rest.Config
}

func (c cluster) validate(mistakes *fields.List) {
	if c.namespace != "" && len(validation.IsDNS1123Label(c.namespace)) > 0 {
		mistakes.Addf("Namespace", "is %q: use at most 63 lower-case letters, digits and dashes", c.namespace)
	}
	if c.rest != nil && c.namespace == "" {
		mistakes.Addf("Namespace", "is empty: REST names no namespace, so give one")
	}
	if c.rest != nil && c.kubeconfig+c.context != "" {
		mistakes.Addf("REST", "excludes Kubeconfig and Context: give one or the other")
	}
}

func (c cluster) String() string {
	where := strings.TrimSpace(c.context + " " + c.kubeconfig)
	if c.rest != nil {
		// Only the host, since a URL may hold a password.
		if server, _, err := rest.DefaultServerUrlFor(c.rest); err == nil {
			where = server.Host
		}
	}
	namespace := "namespace " + cmp.Or(c.namespace, "of the context")
	if where == "" {
		return namespace
	}
	return namespace + " at " + where
}

func (c cluster) load() (*rest.Config, string, error) {
	if c.rest != nil {
		return rest.CopyConfig(c.rest), c.namespace, nil
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules, rules.WarnIfAllMissing = c.kubeconfig, nil, false
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: c.context})
	config, err := loader.ClientConfig()
	if err != nil || c.namespace != "" {
		return config, c.namespace, err
	}
	namespace, _, err := loader.Namespace()
	return config, namespace, err
}

// connector makes a client on first use, so that constructors do no I/O and a
// mended kubeconfig is picked up.
type connector struct {
	cluster cluster

	mu     sync.Mutex
	client *client
}

func (c *connector) connect() (*client, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client != nil {
		return c.client, nil
	}
	config, namespace, err := c.cluster.load()
	if err == nil {
		c.client, err = newClient(config, namespace)
	}
	if err != nil {
		hint := "Set KUBECONFIG, name a kubeconfig in the backend's settings, or run in a pod with a service account token."
		if containsAny(err.Error(), "no Auth Provider found") {
			hint = `For oidc, add import _ "k8s.io/client-go/plugin/pkg/client/auth/oidc" to the program. For any other, use an exec plugin.`
		}
		return nil, &runner.Error{Kind: runner.ErrInvalid, Err: fmt.Errorf("find the cluster: %w", err), Hint: hint}
	}
	return c.client, nil
}

// client speaks protobuf to one namespace. It stands in for the typed clients,
// which link every API group and cost several times the memory.
type client struct {
	rest      *rest.RESTClient
	namespace string
}

// newClient changes config.
func newClient(config *rest.Config, namespace string) (*client, error) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion,
		&corev1.Pod{}, &corev1.PodList{}, &corev1.Secret{}, &corev1.Event{}, &corev1.EventList{}, &corev1.PersistentVolumeClaim{})
	scheme.AddKnownTypes(coordinationv1.SchemeGroupVersion, &coordinationv1.Lease{})
	scheme.AddKnownTypes(authorizationv1.SchemeGroupVersion, &authorizationv1.SelfSubjectAccessReview{}, &authorizationv1.LocalSubjectAccessReview{})
	scheme.AddKnownTypes(metav1.SchemeGroupVersion, &metav1.PartialObjectMetadata{}, &metav1.PartialObjectMetadataList{})
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)

	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.UserAgent = cmp.Or(config.UserAgent, "runnerkit")
	// The Manager bounds the calls in flight, and the server has its own fair queues.
	config.QPS = cmp.Or(config.QPS, -1)
	// A timeout would cut watches and logs short; each call has a context.
	config.Timeout = 0
	if config.WarningHandler == nil && config.WarningHandlerWithContext == nil {
		config.WarningHandlerWithContext = rest.NoWarnings{}
	}
	restClient, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	return &client{rest: restClient, namespace: namespace}, nil
}

// request begins a call that is tried once: retries are the Manager's.
func (c *client) request(method, resource string) *rest.Request {
	request := c.rest.Verb(method).MaxRetries(0)
	if resource == leases {
		request.AbsPath("/apis", coordinationv1.SchemeGroupVersion.String())
	}
	return request.Namespace(c.namespace).Resource(resource)
}

func (c *client) get(ctx context.Context, resource, name string, into runtime.Object) error {
	return explain("get "+resource+"/"+name, c.request(http.MethodGet, resource).Name(name).Do(ctx).Into(into))
}

// create replaces object with what the server stored.
func (c *client) create(ctx context.Context, resource string, object runtime.Object) error {
	return explain("create "+resource, c.request(http.MethodPost, resource).Body(object).Do(ctx).Into(object))
}

// ensure creates object unless one of its name exists.
func (c *client) ensure(ctx context.Context, resource string, object runtime.Object) error {
	err := c.request(http.MethodPost, resource).Body(object).Do(ctx).Error()
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return explain("create "+resource, err)
}

// delete takes an absent object for deleted.
func (c *client) delete(ctx context.Context, resource, name string, graceSeconds int64) error {
	err := c.request(http.MethodDelete, resource).Name(name).Body(&metav1.DeleteOptions{GracePeriodSeconds: &graceSeconds}).Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		return nil
	}
	return explain("delete "+resource+"/"+name, err)
}

// listMetadata lists objects without their contents.
func (c *client) listMetadata(ctx context.Context, resource, selector string) ([]metav1.PartialObjectMetadata, error) {
	const asMetadata = ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	var list metav1.PartialObjectMetadataList
	err := c.request(http.MethodGet, resource).Param("labelSelector", selector).
		SetHeader("Accept", runtime.ContentTypeProtobuf+asMetadata+","+runtime.ContentTypeJSON+asMetadata).Do(ctx).Into(&list)
	return list.Items, explain("list "+resource, err)
}

// object is any single resource.
type object interface {
	runtime.Object
	metav1.Object
}
