package kubernetes

import (
	"context"
	"errors"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/runnerkit/runnerkit/runner"
)

// Watch follows the pool's pods. It keeps no cache: each stream begins with every
// pod as it lately was, and the look that it asks for finds what was deleted meanwhile.
func (b abilities) Watch(ctx context.Context, owner runner.Owner, report func(runner.BackendNews)) error {
	c, err := b.connector.connect()
	if err != nil {
		return err
	}
	defer b.departing.attend(ctx, owner, report)()
	for {
		began := time.Now()
		err := b.watchOnce(ctx, c, owner, report)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			return explain("watch pods", err)
		case time.Since(began) < time.Second:
			// The client shows a broken connection as an empty stream.
			return explain("watch pods", errors.New("the API server closed the connection"))
		}
	}
}

func (b *Backend) watchOnce(ctx context.Context, c *client, owner runner.Owner, report func(runner.BackendNews)) error {
	// Version 0 begins wherever the server's cache is. Asked for the latest, a server
	// whose etcd sends no progress reports times out until some pod changes.
	stream, err := c.request(http.MethodGet, pods).
		Param("labelSelector", selector(owner)).Param("resourceVersion", "0").Param("watch", "true").Watch(ctx)
	if err != nil {
		return err
	}
	defer stream.Stop()
	report(runner.BackendNews{Look: true})
	for event := range stream.ResultChan() {
		if event.Type == watch.Error {
			if err := apierrors.FromObject(event.Object); !apierrors.IsResourceExpired(err) {
				return err
			}
			return nil
		}
		pod, ok := event.Object.(*corev1.Pod)
		if !ok || !owns(owner, pod) {
			continue
		}
		report(runner.BackendNews{Instances: []runner.Instance{b.hear(c, owner, pod, event.Type == watch.Deleted)}})
	}
	return nil
}

func (b *Backend) hear(c *client, owner runner.Owner, pod *corev1.Pod, gone bool) runner.Instance {
	if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace > 0 {
		d := b.departing.expect(runner.Ref{Owner: owner, Name: pod.Name}, pod, 0)
		d.observe(pod) // It may be the first to show that there is a log.
		d.followLog(c)
	}
	if !gone {
		return b.instance(pod)
	}
	if d := b.departing.find(pod.Name); d != nil {
		deleted := d.observe(pod)
		// The kubelet drops no pod that still runs.
		deleted.foreign = deleted.foreign || runnerStatus(pod).State.Running != nil
		return lastSeen(pod, deleted)
	}
	instance := lastSeen(pod, deletionOf(pod))
	instance.Phase = runner.PhaseGone
	return instance
}
