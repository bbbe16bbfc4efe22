package kube

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Account returns the service account as which c calls. It must be of c's namespace.
func (c *Client) Account(ctx context.Context) (metav1.OwnerReference, error) {
	client, namespace, err := c.connect()
	if err != nil {
		return metav1.OwnerReference{}, err
	}
	answer, err := client.Post().AbsPath("/apis/authentication.k8s.io/v1/selfsubjectreviews").
		SetHeader("Content-Type", runtime.ContentTypeJSON).Body([]byte("{}")).Do(ctx).Raw()
	var review authenticationv1.SelfSubjectReview
	if err == nil {
		err = json.Unmarshal(answer, &review)
	}
	user := review.Status.UserInfo
	name, ok := strings.CutPrefix(user.Username, "system:serviceaccount:"+namespace+":")
	if err == nil && !ok {
		err = errors.New("the daemon does not run as a service account of their namespace")
	}
	return metav1.OwnerReference{APIVersion: "v1", Kind: "ServiceAccount", Name: name, UID: types.UID(user.UID)}, err
}

// SetOwner has an object deleted with its owner. An absent object is no error.
func (c *Client) SetOwner(ctx context.Context, resource Resource, name string, owner metav1.OwnerReference) error {
	for {
		var object unstructured.Unstructured
		err := c.Do(ctx, Call{Method: http.MethodGet, Resource: resource, Name: name, Into: &object})
		if err == nil {
			object.SetOwnerReferences([]metav1.OwnerReference{owner})
			err = c.Do(ctx, Call{Method: http.MethodPut, Resource: resource, Name: name, Body: &object})
		}
		if apierrors.IsNotFound(err) {
			return nil
		} else if !apierrors.IsConflict(err) {
			return err
		}
	}
}
