package kubernetes

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/http"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/runnerkit/runnerkit/runner"
)

// Backend runs each runner as a pod in one namespace. Any number of pools may share it.
type Backend struct {
	config    Config
	revision  string
	connector connector
	departing departures
	refresher refresher
	// readInTime has the names of the runners whose log was read from its beginning.
	readInTime sync.Map
}

var _ runner.Backend = (*Backend)(nil)

// New returns a Backend. It does no I/O: the kubeconfig is read on first use.
func New(config Config) (*Backend, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	config.PodTemplate, config.CacheClaim = *config.PodTemplate.DeepCopy(), *config.CacheClaim.DeepCopy()
	// In protobuf's place JSON, whose form stays the same when the API gains fields.
	settings, err := json.Marshal([]any{config.PodTemplate, config.PullPolicy, config.PullSecrets, config.ProtectBusy})
	if err != nil {
		return nil, &runner.FieldError{Field: "PodTemplate", Problem: err.Error()}
	}
	sum := sha256.Sum256(settings)
	return &Backend{config: config, revision: hex.EncodeToString(sum[:8]), connector: connector{cluster: config.cluster()}}, nil
}

// abilities holds the optional methods, which callers reach through [Backend.Describe].
type abilities struct{ *Backend }

// Describe implements [runner.Backend].
func (b *Backend) Describe() runner.BackendInfo {
	can := abilities{b}
	info := runner.BackendInfo{
		Kind: "kubernetes", Location: b.connector.cluster.String(), Revision: b.revision,
		Watcher: can, Logs: can, Checker: can, Validator: can, Recorder: can, Surveyor: can, Overlay: can,
	}
	if b.config.ProtectBusy {
		info.BusyMarker = can
	}
	return info
}

// Start creates the runner's Secret, and then its pod.
func (b *Backend) Start(ctx context.Context, spec runner.Spec) (runner.Instance, error) {
	c, err := b.connector.connect()
	if err != nil {
		return runner.Instance{}, err
	}
	m, err := b.render(ctx, spec)
	if err != nil {
		return runner.Instance{}, err
	}
	if b.departing.find(spec.Name) != nil {
		// Its pod may have gone, and a second one would run the command again.
		return b.Lookup(ctx, spec.Ref)
	}
	for _, claim := range m.claims {
		if err := c.ensureClaim(ctx, claim); err != nil {
			return runner.Instance{}, err
		}
	}
	if err := c.ensure(ctx, secrets, m.secret); err != nil {
		return runner.Instance{}, err
	}
	b.refresher.choose(m.pod, m.noPullPolicy)
	err = m.createPod(func(pod *corev1.Pod) error { return c.create(ctx, pods, pod) })
	// A quota is checked before the name is, so a pod that exists can be refused for its own use of it.
	if apierrors.IsAlreadyExists(err) || errors.Is(err, runner.ErrNoCapacity) {
		if existing, getErr := c.pod(ctx, spec.Ref); getErr == nil {
			m.pod, err = existing, nil
		}
	}
	if err != nil {
		return runner.Instance{}, err
	}
	return b.instance(m.pod), nil
}

// pod returns the runner's pod, or [runner.ErrNotFound].
func (c *client) pod(ctx context.Context, ref runner.Ref) (*corev1.Pod, error) {
	pod := new(corev1.Pod)
	return pod, c.getOwned(ctx, pods, ref, pod)
}

// secret returns the runner's Secret, or [runner.ErrNotFound].
func (c *client) secret(ctx context.Context, ref runner.Ref) (*corev1.Secret, error) {
	secret := new(corev1.Secret)
	return secret, c.getOwned(ctx, secrets, ref, secret)
}

func (c *client) getOwned(ctx context.Context, resource string, ref runner.Ref, into object) error {
	if !ref.Owner.Owns(ref.Name) {
		return notFound(ref)
	}
	err := c.get(ctx, resource, ref.Name, into)
	if err == nil && !owns(ref.Owner, into) {
		return notFound(ref)
	}
	return err
}

// List reads the pool's pods and the names of its Secrets.
func (b *Backend) List(ctx context.Context, owner runner.Owner) ([]runner.Instance, error) {
	c, err := b.connector.connect()
	if err != nil {
		return nil, err
	}
	unlisted := b.departing.names(owner)
	// In the order of creation, so that a start under way does not look like a remnant.
	remnants, err := c.listMetadata(ctx, secrets, selector(owner))
	if err != nil {
		return nil, err
	}
	var list corev1.PodList
	if err := c.request(http.MethodGet, pods).Param("labelSelector", selector(owner)).Do(ctx).Into(&list); err != nil {
		return nil, explain("list pods", err)
	}
	var instances []runner.Instance
	listed := make(map[string]bool, len(list.Items))
	for i := range list.Items {
		if pod := &list.Items[i]; owns(owner, pod) {
			instances, listed[pod.Name] = append(instances, b.instance(pod)), true
		}
	}
	for i := range remnants {
		if secret := &remnants[i]; owns(owner, secret) && !listed[secret.Name] {
			instances, listed[secret.Name] = append(instances, b.remnant(secret)), true
		}
	}
	for _, name := range unlisted {
		if !listed[name] {
			b.departing.forget(name)
		}
	}
	return instances, nil
}

// Lookup reads the runner's pod and, where they may explain it, its events.
func (b *Backend) Lookup(ctx context.Context, ref runner.Ref) (runner.Instance, error) {
	c, err := b.connector.connect()
	if err != nil {
		return runner.Instance{}, err
	}
	pod, err := c.pod(ctx, ref)
	if errors.Is(err, runner.ErrNotFound) {
		secret, err := c.secret(ctx, ref)
		if err != nil {
			return runner.Instance{}, err
		}
		return b.remnant(secret), nil
	}
	if err != nil {
		return runner.Instance{}, err
	}
	instance := b.instance(pod)
	c.addWarning(ctx, ref, pod, &instance)
	return instance, nil
}

// MarkBusy writes only if the pod's mark differs.
func (b abilities) MarkBusy(ctx context.Context, ref runner.Ref, busy bool) error {
	c, err := b.connector.connect()
	if err != nil {
		return err
	}
	marks := protection(busy)
	pod, err := c.pod(ctx, ref)
	if err != nil || pod.Labels[busyLabel] == marks.Labels[busyLabel] {
		return ignoreNotFound(err)
	}
	_, err = c.patchPod(ctx, ref.Name, &metav1.PartialObjectMetadata{ObjectMeta: marks})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// patchPod merges change into a pod, and returns the result.
func (c *client) patchPod(ctx context.Context, name string, change object) (*corev1.Pod, error) {
	patch, err := json.Marshal(change)
	if err != nil {
		return nil, err
	}
	pod := new(corev1.Pod)
	err = c.request(http.MethodPatch, pods).SetHeader("Content-Type", string(types.StrategicMergePatchType)).Name(name).Body(patch).Do(ctx).Into(pod)
	return pod, explain("patch pods/"+name, err)
}

// ValidateTemplate finds what no pod can run, and conflicts with the pod template.
func (b abilities) ValidateTemplate(t runner.Template) error {
	_, err := b.merge(runner.Spec{Template: t})
	return err
}
