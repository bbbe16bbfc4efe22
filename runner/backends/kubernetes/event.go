package kubernetes

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/runnerkit/runnerkit/runner"
)

// RecordFailure makes an Event on the runner's pod. It leaves the log out, since more people can read events than logs.
func (b abilities) RecordFailure(ctx context.Context, ref runner.Ref, why runner.Diagnosis) error {
	c, err := b.connector.connect()
	if err != nil {
		return err
	}
	pod, _ := c.pod(ctx, ref) // Without its UID, the event is still found by the pod's name.
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: ref.Name + ".failed"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: c.namespace, Name: ref.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: "RunnerFailed", Message: strings.TrimSpace(fmt.Sprintf("%.700s. %.300s", why.Error(), why.Hint)),
		Source: corev1.EventSource{Component: "runnerkit"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	stampOwner(&event.ObjectMeta, ref.Owner)
	return c.ensure(ctx, events, event)
}
