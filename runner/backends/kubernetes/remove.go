package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/runnerkit/runnerkit/internal/retry"
	"github.com/runnerkit/runnerkit/runner"
)

// finalizerPatience is how long the controller of a finalizer has to do its part.
const finalizerPatience = 5 * time.Second

var errHeld = errors.New("is deleted, but held by the finalizer")

// Remove deletes the pod, what the runner made, and last the Secret, so that the
// runner is listed until nothing else is left. The kubelet kills a running pod
// within seconds, but does not hurry one that it is stopping already: after
// [Backend.Stop], the process can outlive Remove until its grace is over. An
// object that a finalizer holds for more than a few seconds is named in the error.
func (b *Backend) Remove(ctx context.Context, ref runner.Ref) error {
	c, err := b.connector.connect()
	if err != nil || !ref.Owner.Owns(ref.Name) {
		return err
	}
	pod, err := c.pod(ctx, ref)
	if ignoreNotFound(err) != nil {
		return err
	}
	b.departing.forget(ref.Name)
	b.readInTime.Delete(ref.Name)
	r := &removal{client: c}
	if err == nil && aboutToGo(pod) {
		r.expect(pods, pod)
	} else if err == nil {
		if err := r.remove(ctx, pods, pod); err != nil {
			return err
		}
	}
	if err := b.removeChildren(ctx, r, ref); err != nil {
		return err
	}
	secret, err := c.secret(ctx, ref)
	if err == nil {
		err = r.remove(ctx, secrets, secret)
	}
	if ignoreNotFound(err) != nil {
		return err
	}
	return r.finish(ctx)
}

// aboutToGo reports whether the kubelet is finishing the pod's deletion, which
// saves a write. Should it fail to, the pod is listed and removed again.
func aboutToGo(pod *corev1.Pod) bool {
	const patience = 20 * time.Second
	if pod.DeletionTimestamp == nil || !isTerminal(pod) {
		return false
	}
	recent := func(at time.Time) bool { return time.Since(at).Abs() < patience }
	justEnded := func(status corev1.ContainerStatus) bool {
		return status.State.Terminated != nil && recent(status.State.Terminated.FinishedAt.Time)
	}
	return recent(deletionOf(pod).at) || slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), justEnded)
}

func (b *Backend) removeChildren(ctx context.Context, r *removal, ref runner.Ref) error {
	for _, key := range b.config.ChildLabels {
		for _, resource := range []string{pods, secrets} {
			// No runner is another's child, whatever labels it was given.
			children, err := r.listMetadata(ctx, resource, key+"="+ref.Name+",!"+ownerLabel)
			if err != nil {
				return err
			}
			for _, child := range children {
				if err := r.remove(ctx, resource, &child); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// awaitDeletion waits a little for a deleted object that had finalizers, and returns [errHeld] if one stays.
func (c *client) awaitDeletion(ctx context.Context, resource string, deleted metav1.Object) error {
	finalizers, began := deleted.GetFinalizers(), time.Now()
	for pauses := retry.New(50*time.Millisecond, time.Second); len(finalizers) > 0; {
		if time.Since(began) > finalizerPatience {
			return fmt.Errorf("%s/%s in namespace %s %w %s", resource, deleted.GetName(), c.namespace, errHeld, strings.Join(finalizers, ", "))
		}
		if !pauses.Sleep(ctx) {
			return ctx.Err()
		}
		const asMetadata = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
		var now metav1.PartialObjectMetadata
		err := explain("get "+resource, c.request(http.MethodGet, resource).Name(deleted.GetName()).SetHeader("Accept", asMetadata).Do(ctx).Into(&now))
		if err != nil || now.UID != deleted.GetUID() {
			return ignoreNotFound(err)
		}
		finalizers = now.Finalizers
	}
	return nil
}

// removal deletes the objects of one runner, and remembers those that may stay.
type removal struct {
	*client
	finalizing []finalizing
}

type finalizing struct {
	resource string
	object   metav1.Object
}

// remove spares the write if the object was deleted by force before.
func (r *removal) remove(ctx context.Context, resource string, object metav1.Object) error {
	r.expect(resource, object)
	if grace := object.GetDeletionGracePeriodSeconds(); grace != nil && *grace == 0 && len(object.GetFinalizers()) > 0 {
		return nil
	}
	return r.delete(ctx, resource, object.GetName(), 0)
}

func (r *removal) expect(resource string, object metav1.Object) {
	if len(object.GetFinalizers()) > 0 {
		r.finalizing = append(r.finalizing, finalizing{resource, object})
	}
}

// finish names the first object that stays.
func (r *removal) finish(ctx context.Context) error {
	for _, f := range r.finalizing {
		if err := r.awaitDeletion(ctx, f.resource, f.object); errors.Is(err, errHeld) {
			return &runner.Error{
				Kind: runner.ErrBusy, Cause: runner.CauseLeftBehind, Err: err,
				Hint: "It holds no slot. Mend the controller that owns the finalizer, or remove the finalizer with kubectl edit.",
			}
		} else if err != nil {
			return err
		}
	}
	return nil
}
