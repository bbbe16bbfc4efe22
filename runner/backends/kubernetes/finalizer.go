package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/runnerkit/runnerkit/internal/retry"
	"github.com/runnerkit/runnerkit/runner"
)

// finalizerPatience is how long the controller of a finalizer has to do its part.
const finalizerPatience = 5 * time.Second

var errHeld = errors.New("is deleted, but held by the finalizer")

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
