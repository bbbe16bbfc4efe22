package state

import (
	"context"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/kube"
)

const configMapKey = "state.json"

// InCluster returns the Store of the named Manager in a ConfigMap, which its replicas share.
func InCluster(client *kube.Client, manager string) *Store {
	return &Store{medium: &configMap{client: client, name: objectName(manager)}}
}

type configMap struct {
	client *kube.Client
	name   string
	// last is the object as last read. Its resource version makes a write fail if another came between.
	last corev1.ConfigMap
}

func (c *configMap) String() string { return "ConfigMap " + c.name }

func (c *configMap) read(ctx context.Context) ([]byte, error) {
	c.last = corev1.ConfigMap{}
	err := c.client.Do(ctx, kube.Call{Method: http.MethodGet, Resource: kube.ConfigMaps, Name: c.name, Into: &c.last})
	if apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("%w; let the daemon get, create and update configmaps", err)
	} else if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return []byte(c.last.Data[configMapKey]), err
}

func (c *configMap) write(ctx context.Context, data []byte) error {
	next := c.last
	next.Name, next.Data = c.name, map[string]string{configMapKey: string(data)}
	if next.ResourceVersion == "" {
		return c.client.Do(ctx, kube.Call{Method: http.MethodPost, Resource: kube.ConfigMaps, Body: next})
	}
	return c.client.Do(ctx, kube.Call{Method: http.MethodPut, Resource: kube.ConfigMaps, Name: c.name, Body: next})
}
