package kubernetes_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

// answering returns a backend whose API server gives one answer, in JSON, to every request.
func answering(t *testing.T, status int, body string) *kubernetes.Backend {
	t.Helper()
	return newBackend(t, kubernetes.Config{Namespace: "ci", REST: answeringServer(t, status, body)})
}

func answeringServer(t *testing.T, status int, body string) *rest.Config {
	t.Helper()
	text, err := yaml.YAMLToJSON([]byte(body))
	require.NoError(t, err)
	return &rest.Config{Transport: roundTripper(func(*http.Request) (*http.Response, error) {
		header := http.Header{"Content-Type": {"application/json"}}
		return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(strings.NewReader(string(text)))}, nil
	})}
}

func TestAdoptsAPodOfTheFirstStoredFormat(t *testing.T) {
	fixture, err := os.ReadFile("testdata/pod-v1.yaml")
	require.NoError(t, err)
	owner := runner.Owner{Manager: "acme", Pool: "linux"}
	instance, err := answering(t, http.StatusOK, string(fixture)).Lookup(t.Context(), runner.Ref{Owner: owner, Name: owner.Prefix() + "abcd2345"})
	require.NoError(t, err)
	assert.Equal(t, runner.PhaseRunning, instance.Phase)
	assert.Equal(t, runner.Labels{Revision: "r1", Job: "job-1", StopGrace: time.Hour, Metadata: map[string]string{"team": "infra"}}, instance.Labels)
	assert.Equal(t, "10.0.0.7:8443", instance.Address)
	assert.Equal(t, time.Date(2026, 1, 1, 11, 0, 0, 0, time.UTC), instance.StoppedAt.UTC())
}

func TestKeepsAClaimOfTheFirstStoredFormat(t *testing.T) {
	fixture, err := os.ReadFile("testdata/claim-v1.yaml")
	require.NoError(t, err)
	claim, failure := answeringServer(t, http.StatusOK, string(fixture)), answeringServer(t, http.StatusServiceUnavailable, "{}")
	var calls []string
	backend, err := kubernetes.New(kubernetes.Config{Namespace: "ci", REST: &rest.Config{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		if !strings.Contains(r.URL.Path, "persistentvolumeclaims") {
			return failure.Transport.RoundTrip(r)
		}
		if calls = append(calls, r.Method); len(calls) > 1 {
			return failure.Transport.RoundTrip(r)
		}
		return claim.Transport.RoundTrip(r)
	})}})
	require.NoError(t, err)
	spec := newSpec(runner.Template{Image: "a", Volumes: []runner.Volume{{Name: "tools", Path: "/tools", Cache: true}}})
	spec.Owner = runner.Owner{Manager: "acme", Pool: "linux"}
	spec.Name = spec.Owner.NewName()
	_, err = backend.Start(t.Context(), spec)
	require.ErrorIs(t, err, runner.ErrTemporary)
	assert.Equal(t, []string{http.MethodGet}, calls, "its settings are unchanged, so it is not made anew")
}

func TestErrorsOfTheServerGetTheirKind(t *testing.T) {
	for _, test := range []struct {
		status  int
		message string
		kind    error
	}{
		{401, "Unauthorized", runner.ErrUnauthorized},
		{403, `secrets is forbidden: User "a" cannot create resource "secrets"`, runner.ErrUnauthorized},
		{403, "exceeded quota: small", runner.ErrNoCapacity},
		{403, "failed quota: small: must specify limits.cpu", runner.ErrInvalid},
		{403, `violates PodSecurity "restricted:latest"`, runner.ErrInvalid},
		{404, `namespaces "ci" not found`, runner.ErrInvalid},
		{409, "Operation cannot be fulfilled on resourcequotas", runner.ErrTemporary},
		{429, "Too many requests", runner.ErrRateLimited},
		{503, "etcd is down", runner.ErrTemporary},
	} {
		backend := answering(t, test.status, fmt.Sprintf("{apiVersion: v1, kind: Status, status: Failure, code: %d, message: '%s'}", test.status, test.message))
		_, err := backend.Start(t.Context(), newSpec(runner.Template{Image: "a"}))
		assert.ErrorIs(t, err, test.kind, test.message)
		assert.ErrorContains(t, err, test.message)
	}
}

// These are the states that a one-node cluster cannot be brought to, or not quickly.
func TestPodStatesGetTheirCause(t *testing.T) {
	const (
		deleted = "metadata: {deletionTimestamp: '2026-01-01T10:00:30Z', deletionGracePeriodSeconds: 30}\n"
		running = "containerStatuses: [{name: runner, state: {running: {startedAt: '2026-01-01T09:00:00Z'}}}]"
		taint   = "{type: DisruptionTarget, status: 'True', reason: DeletionByTaintManager}, {type: ContainersReady, status: 'True'}"
	)
	waiting := func(reason, message string) string {
		return fmt.Sprintf("status: {containerStatuses: [{name: runner, state: {waiting: {reason: %s, message: '%s'}}}]}", reason, message)
	}
	for name, test := range map[string]struct {
		pod   string
		phase runner.Phase
		cause runner.Cause
	}{
		"lost with its node": {
			deleted + "status: {" + running + ", conditions: [" + taint + ", {type: Ready, status: 'False'}]}", runner.PhaseEnded, runner.CauseVanished,
		},
		"finishing its job on a tainted node": {
			deleted + "status: {" + running + ", conditions: [" + taint + ", {type: Ready, status: 'True'}]}", runner.PhaseRunning, "",
		},
		"on a node that is only late": {
			"status: {" + running + ", conditions: [{type: ContainersReady, status: 'True'}, {type: Ready, status: 'False'}]}", runner.PhaseRunning, "",
		},
		"evicted for disk space":  {"status: {phase: Failed, reason: Evicted, message: low on ephemeral-storage}", runner.PhaseEnded, runner.CauseEvicted},
		"node shut down":          {"status: {phase: Failed, reason: Terminated}", runner.PhaseEnded, runner.CauseEvicted},
		"refused by its node":     {"status: {phase: Failed, reason: OutOfcpu}", runner.PhaseEnded, runner.CauseUnschedulable},
		"past its own deadline":   {"status: {phase: Failed, reason: DeadlineExceeded}", runner.PhaseEnded, runner.CauseTimedOut},
		"pull throttled in burst": {waiting("ErrImagePull", "pull QPS exceeded"), runner.PhasePending, runner.CauseImagePull},
		"back-off with no reason": {waiting("ImagePullBackOff", `Back-off pulling image "a:1"`), runner.PhasePending, runner.CauseImagePull},
		"back-off for no image":   {waiting("ImagePullBackOff", `Back-off pulling image "a:1": ErrImagePull: not found`), runner.PhaseEnded, runner.CauseImagePull},
		"no image for the node":   {waiting("ErrImagePull", "no match for platform in manifest"), runner.PhaseEnded, runner.CauseWrongArchitecture},
		"disk fills in the pull":  {waiting("ErrImagePull", "no space left on device"), runner.PhaseEnded, runner.CauseDiskFull},
		"absent Secret":           {waiting("CreateContainerConfigError", `secret "a" not found`), runner.PhaseEnded, runner.CauseInvalidSpec},
		"slow Secret":             {waiting("CreateContainerConfigError", "failed to sync secret cache: timed out"), runner.PhasePending, runner.CauseInvalidSpec},
		"container lost by its node": {
			"status: {phase: Failed, containerStatuses: [{name: runner, state: {terminated: {exitCode: 137, reason: ContainerStatusUnknown}}}]}",
			runner.PhaseEnded, runner.CauseVanished,
		},
		"deleted after its end": {
			deleted + "status: {containerStatuses: [{name: runner, state: {terminated: {finishedAt: '2026-01-01T09:00:00Z'}}}]}", runner.PhaseEnded, "",
		},
	} {
		pod := corev1.Pod{Spec: corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{{Name: "runner"}}}}
		require.NoError(t, yaml.UnmarshalStrict([]byte(test.pod), &pod), name)
		instance := newBackend(t, kubernetes.Config{}).Instance(&pod)
		var cause runner.Cause
		if instance.Problem != nil {
			cause = instance.Problem.Cause
		}
		assert.Equal(t, test.phase, instance.Phase, name)
		assert.Equal(t, test.cause, cause, name)
		if strings.Contains(test.pod, running) {
			assert.NotZero(t, instance.StartedAt, "%s: its runner may yet connect", name)
		}
	}
}

func TestRemoveLeavesAPodToTheKubeletOnlyWhileThatIsDroppingIt(t *testing.T) {
	spec, now, longAgo := newSpec(runner.Template{}), time.Now().Format(time.RFC3339), "2020-01-01T00:00:00Z"
	ended := func(at string) string { return "[{name: a, state: {terminated: {finishedAt: '" + at + "'}}}]" }
	for name, test := range map[string]struct {
		deletedAt, status string
		deletes           bool
	}{
		"still running":        {now, "{phase: Running}", true},
		"never started":        {now, "{phase: Failed}", false},
		"setup has just ended": {longAgo, "{phase: Failed, initContainerStatuses: " + ended(now) + "}", false},
		"has just ended":       {longAgo, "{phase: Succeeded, containerStatuses: " + ended(now) + "}", false},
		"ended long ago":       {longAgo, "{phase: Succeeded, containerStatuses: " + ended(longAgo) + "}", true},
	} {
		writes := new(writeLog)
		server := answeringServer(t, http.StatusOK, fmt.Sprintf(`{metadata: {name: %s, labels: {v1.runnerkit/owner: "%s"},
			deletionTimestamp: '%s', deletionGracePeriodSeconds: 1}, status: %s}`, spec.Name, spec.Owner.ID(), test.deletedAt, test.status))
		require.NoError(t, newBackend(t, kubernetes.Config{Namespace: "ci", REST: writes.wrap(server)}).Remove(t.Context(), spec.Ref), name)
		assert.Equal(t, test.deletes, slices.Contains(writes.all(), "DELETE pods"), name)
	}
}

func TestLogIsGivenWhileTheStatusLagsBehindTheRunner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spec, began := newSpec(runner.Template{}), time.Now()
		object := fmt.Sprintf(`metadata: {name: %s, labels: {v1.runnerkit/owner: "%s"}}, spec: {nodeName: a}`, spec.Name, spec.Owner.ID())
		server := roundTripper(func(req *http.Request) (*http.Response, error) {
			body := object
			switch {
			case strings.HasSuffix(req.URL.Path, "/log"):
				body = "said: early"
			case time.Since(began) > 2*time.Second:
				body += ", status: {containerStatuses: [{name: runner, state: {running: {}}}]}"
			}
			return answeringServer(t, http.StatusOK, "{"+body+"}").Transport.RoundTrip(req)
		})
		backend := newBackend(t, kubernetes.Config{Namespace: "ci", REST: &rest.Config{Transport: server}})
		output, err := readLog(t.Context(), backend, spec.Ref, runner.LogOptions{})
		require.NoError(t, err)
		assert.Contains(t, output, "early")
	})
}
