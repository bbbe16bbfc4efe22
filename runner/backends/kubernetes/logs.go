package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/runnerkit/runnerkit/internal/redact"
	"github.com/runnerkit/runnerkit/internal/retry"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/containers"
)

// Log gives the runner's output or, if a setup container or a sidecar has kept
// the runner from starting, that container's.
func (b abilities) Log(ctx context.Context, ref runner.Ref, opts runner.LogOptions) (io.ReadCloser, error) {
	c, err := b.connector.connect()
	if err != nil {
		return nil, err
	}
	pod, err := b.startedPod(ctx, c, ref, opts.Follow)
	gone := errors.Is(err, runner.ErrNotFound)
	if d := b.departing.find(ref.Name); d != nil && d.ref == ref && (gone || err == nil && runnerStatus(pod).State.Terminated != nil) {
		if tail, kept := d.keptLog(ctx, opts.Tail); kept {
			var cut error
			if opts.Whole && (len(tail) >= keptBytes || strings.Count(tail, "\n") >= keptLines) {
				cut = fmt.Errorf("%w: only the end of a deleted pod's log is kept", runner.ErrOutputDropped)
			}
			return containers.EndLog(io.NopCloser(strings.NewReader(tail)), cut), nil
		}
	}
	if err != nil {
		return nil, err
	}
	name, previous := logSource(pod)
	if name == "" {
		return http.NoBody, nil
	}
	// A sidecar that is restarted never ends.
	opts.Follow = opts.Follow && name == containers.RunnerName
	log, err := c.openLog(ctx, ref, name, previous, opts)
	if err != nil || !opts.Whole || name != containers.RunnerName {
		return log, err
	}
	return b.checkRotation(ctx, c, pod, log)
}

// startedPod waits for a pending pod to start: without end if patient, and else for
// as long as a status can lag behind a runner that has already written something.
func (b *Backend) startedPod(ctx context.Context, c *client, ref runner.Ref, patient bool) (*corev1.Pod, error) {
	const statusLag = 4 * time.Second
	began := time.Now()
	pauses := retry.New(50*time.Millisecond, time.Second)
	for {
		pod, err := c.pod(ctx, ref)
		if err != nil || b.instance(pod).Phase != runner.PhasePending || !patient && (pod.Spec.NodeName == "" || time.Since(began) > statusLag) {
			return pod, err
		}
		if !pauses.Sleep(ctx) {
			return nil, ctx.Err()
		}
	}
}

// logSource picks the container whose output explains the pod, if any has run.
func logSource(pod *corev1.Pod) (name string, previous bool) {
	if state := runnerStatus(pod).State; state.Running != nil || state.Terminated != nil && state.Terminated.ContainerID != "" {
		return containers.RunnerName, false
	}
	failed, _ := failedHelper(pod)
	for _, status := range pod.Status.InitContainerStatuses {
		if status.Name == failed {
			return failed, status.State.Running != nil
		}
		if status.State.Running != nil {
			name = status.Name
		}
	}
	return name, false
}

func (c *client) openLog(ctx context.Context, ref runner.Ref, container string, previous bool, opts runner.LogOptions) (io.ReadCloser, error) {
	redactor, err := c.redactor(ctx, ref)
	if err != nil {
		return nil, err
	}
	request := c.logRequest(ref.Name, container).Param("follow", strconv.FormatBool(opts.Follow)).Param("previous", strconv.FormatBool(previous))
	if opts.Tail > 0 {
		request.Param("tailLines", strconv.Itoa(opts.Tail))
	}
	stream, err := request.Stream(ctx)
	if apierrors.IsBadRequest(err) {
		// The kubelet has cleared the container away.
		return nil, &runner.Error{Kind: runner.ErrNotFound, Err: err}
	}
	if err != nil {
		return nil, explain("get the log of pods/"+ref.Name, err)
	}
	return redactor.Reader(stream), nil
}

func (c *client) logRequest(pod, container string) *rest.Request {
	return c.request(http.MethodGet, pods).Name(pod).SubResource("log").SetHeader("Accept", "application/json, */*").Param("container", container)
}

// redactor fails if the Secret has gone: what cannot be redacted is not shown.
func (c *client) redactor(ctx context.Context, ref runner.Ref) (redact.Redactor, error) {
	secret, err := c.secret(ctx, ref)
	if err != nil {
		return redact.Redactor{}, err
	}
	return redact.New(secretValues(secret)...), nil
}
