package kubernetes

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/runnerkit/runnerkit/runner"
)

// requestAnnotation identifies the spec with which a claim was asked for, before the server's defaults.
const requestAnnotation = keyPrefix + "request"

func cacheClaim(template corev1.PersistentVolumeClaimSpec, owner runner.Owner, volume string) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{Spec: *template.DeepCopy()}
	claim.Name = owner.Prefix() + "cache-" + volume
	stampOwner(&claim.ObjectMeta, owner)
	if len(claim.Spec.AccessModes) == 0 {
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	}
	if claim.Spec.Resources.Requests == nil {
		claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("10Gi")}
	}
	request, _ := json.Marshal(claim.Spec) // It has no value that JSON refuses.
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, requestAnnotation, fmt.Sprintf("%.8x", sha256.Sum256(request)))
	return claim
}

// ensureClaim makes want if it is missing, or in place of one that was asked for
// otherwise and was never bound, and so holds no data.
func (c *client) ensureClaim(ctx context.Context, want *corev1.PersistentVolumeClaim) error {
	found := new(corev1.PersistentVolumeClaim)
	switch err := c.get(ctx, claims, want.Name, found); {
	case errors.Is(err, runner.ErrNotFound):
		return c.ensure(ctx, claims, want)
	case err != nil:
		return err
	case found.DeletionTimestamp == nil && !isMistaken(found, want):
		return nil
	}
	if found.DeletionTimestamp == nil {
		// The precondition spares a claim that was bound meanwhile.
		options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &found.ResourceVersion}}
		err := c.request(http.MethodDelete, claims).Name(want.Name).Body(options).Do(ctx).Error()
		if apierrors.IsForbidden(err) {
			return nil // It may yet be bound. If not, the pending pod names it.
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return explain("replace "+claims+"/"+want.Name, err)
		}
	}
	if err := c.awaitDeletion(ctx, claims, found); errors.Is(err, errHeld) {
		return &runner.Error{Kind: runner.ErrTemporary, Cause: runner.CauseUnschedulable, Err: err, Hint: "It is made anew once no pod uses it."}
	} else if err != nil {
		return err
	}
	return c.ensure(ctx, claims, want)
}

func isMistaken(found, want *corev1.PersistentVolumeClaim) bool {
	return found.Status.Phase == corev1.ClaimPending && found.Labels[ownerLabel] == want.Labels[ownerLabel] &&
		found.Annotations[requestAnnotation] != want.Annotations[requestAnnotation]
}

// claimsOf returns the names of the claims that pod mounts.
func claimsOf(pod *corev1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			names = append(names, claim.ClaimName)
		} else if volume.Ephemeral != nil {
			names = append(names, pod.Name+"-"+volume.Name)
		}
	}
	return names
}
