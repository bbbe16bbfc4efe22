package kubernetes_test

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"pgregory.net/rapid"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

func fieldsOf(err error) (names []string) {
	for _, mistake := range fields.Split(err) {
		names = append(names, mistake.Field)
	}
	return names
}

func TestConstructorsReportEveryMistake(t *testing.T) {
	_, err := kubernetes.New(kubernetes.Config{
		REST: &rest.Config{}, Context: "other", PullPolicy: "always", PullSecrets: []string{`{"auths": "hunter22"}`}, ChildLabels: []string{"a=b"},
		PodTemplate: podTemplate(t, `{metadata: {name: a, namespace: b}, spec: {restartPolicy: Always}}`),
	})
	assert.Equal(t, []string{
		"Namespace", "REST", "PullPolicy", "PullSecrets[0]", "ChildLabels[0]",
		"PodTemplate.metadata.name", "PodTemplate.metadata.namespace", "PodTemplate.spec.restartPolicy",
	}, fieldsOf(err))
	assert.NotContains(t, err.Error(), "hunter22")

	_, err = kubernetes.NewElector(kubernetes.ElectorConfig{Namespace: "Upper", LeaseDuration: 15})
	assert.Equal(t, []string{"Namespace", "LeaseDuration"}, fieldsOf(err))
}

func TestKubeconfigIsReadOnFirstUse(t *testing.T) {
	backend := newBackend(t, kubernetes.Config{Kubeconfig: filepath.Join(t.TempDir(), "absent")})
	_, err := backend.List(t.Context(), runner.Owner{})
	require.ErrorIs(t, err, runner.ErrInvalid)
	assert.ErrorContains(t, err, "absent")
}

func TestDescribeShowsNoPasswordAndFollowsTheTemplate(t *testing.T) {
	config := kubernetes.Config{Namespace: "ci", REST: &rest.Config{Host: "https://me:hunter22@cluster.example:6443"}}
	before := newBackend(t, config).Describe()
	assert.Equal(t, "namespace ci at cluster.example:6443", before.Location)
	config.PodTemplate = podTemplate(t, `spec: {nodeSelector: {disk: ssd}}`)
	assert.NotEqual(t, before.Revision, newBackend(t, config).Describe().Revision)
}

func TestConflictsWithThePodTemplateAreErrors(t *testing.T) {
	validator := newBackend(t, kubernetes.Config{PodTemplate: podTemplate(t, `
spec:
  initContainers: [{name: dind, securityContext: {privileged: false}, startupProbe: {}}]
  containers:
    - {name: runner, image: other, command: [a], env: [{name: TZ}], volumeMounts: [{name: a, mountPath: /work}],
       resources: {requests: {cpu: 1}, limits: {memory: 1Gi}}}`)}).Describe().Validator
	assert.NoError(t, validator.ValidateTemplate(runner.Template{CPU: 1}), "what agrees is no conflict")
	assert.ElementsMatch(t,
		[]string{"Image", "Command", "Env[TZ]", "CPU", "Memory", "Volumes", "Files", "Sidecars[0].Privileged", "Sidecars[0].Ready"},
		fieldsOf(validator.ValidateTemplate(runner.Template{
			Image: "ours", Command: []string{"b"}, Env: map[string]string{"TZ": "UTC"}, CPU: 2, Memory: 2 << 30,
			Volumes:  []runner.Volume{{Name: "work", Path: "/work"}},
			Files:    []runner.File{{Path: "big", Content: strings.Repeat("x", 1<<20+1)}},
			Sidecars: []runner.Container{{Name: "dind", Privileged: true, Ready: []string{"true"}}},
		})))
}

func TestDefaultsAreSafeAndCPUHasNoCeiling(t *testing.T) {
	pod, _, err := newBackend(t, kubernetes.Config{}).Render(newSpec(runner.Template{Image: "a", CPU: 0.5, Memory: 1 << 30}))
	require.NoError(t, err)
	assert.Equal(t, corev1.RestartPolicyNever, pod.Spec.RestartPolicy)
	assert.False(t, *pod.Spec.AutomountServiceAccountToken)
	assert.Empty(t, pod.Spec.Volumes)
	own := pod.Spec.Containers[0]
	assert.Nil(t, own.SecurityContext)
	assert.Equal(t, []string{"500m", "1Gi", "0", "1Gi"}, []string{
		own.Resources.Requests.Cpu().String(), own.Resources.Requests.Memory().String(),
		own.Resources.Limits.Cpu().String(), own.Resources.Limits.Memory().String(),
	})
}

func TestSidecarNeitherShowsItsSecretsNorLingers(t *testing.T) {
	proxy := map[string]registration.Secret{"PROXY": registration.NewSecret("hunter22")}
	for name, test := range map[string]struct {
		template string
		runner   runner.Template
		shared   *bool
		grace    *int64
	}{
		"no sidecar":            {grace: new(int64(60))},
		"the runner's secrets":  {runner: runner.Template{Secrets: proxy, Sidecars: []runner.Container{{Name: "s", Secrets: proxy}}}, shared: new(true), grace: new(int64(60))},
		"a secret of its own":   {runner: runner.Template{Sidecars: []runner.Container{{Name: "s", Secrets: proxy}}}},
		"from the pod template": {template: `spec: {initContainers: [{name: s}]}`, runner: runner.Template{Sidecars: []runner.Container{{Name: "s"}}}},
		"the user's choice": {
			template: `spec: {shareProcessNamespace: false, terminationGracePeriodSeconds: 9}`,
			runner:   runner.Template{Sidecars: []runner.Container{{Name: "s"}}}, shared: new(false), grace: new(int64(9)),
		},
	} {
		test.runner.Image = "a"
		pod, _, err := newBackend(t, kubernetes.Config{PodTemplate: podTemplate(t, test.template)}).Render(newSpec(test.runner))
		require.NoError(t, err, name)
		assert.Equal(t, test.shared, pod.Spec.ShareProcessNamespace, name)
		assert.Equal(t, test.grace, pod.Spec.TerminationGracePeriodSeconds, name)
	}
}

func TestHookCannotBreakThePod(t *testing.T) {
	for name, hook := range map[string]func(*corev1.Pod) error{
		"error":     func(*corev1.Pod) error { return errors.New("no") },
		"name":      func(pod *corev1.Pod) error { pod.Name = "other"; return nil },
		"restart":   func(pod *corev1.Pod) error { pod.Spec.RestartPolicy = corev1.RestartPolicyAlways; return nil },
		"container": func(pod *corev1.Pod) error { pod.Spec.Containers = nil; return nil },
	} {
		backend := newBackend(t, kubernetes.Config{Customize: func(_ context.Context, _ runner.Spec, pod *corev1.Pod) error { return hook(pod) }})
		_, _, err := backend.Render(newSpec(runner.Template{Image: "a"}))
		assert.ErrorIs(t, err, runner.ErrInvalid, name)
	}
}

func TestAnyNamesGiveValidObjects(t *testing.T) {
	backend := newBackend(t, kubernetes.Config{ProtectBusy: true})
	paths := rapid.OneOf(rapid.StringMatching(`/?[a-z_é ]{1,3}(/[a-z.]{3})?`), rapid.StringMatching(`_runnerkit\.[0-3]`))
	rapid.Check(t, func(t *rapid.T) {
		owner := runner.Owner{Manager: rapid.String().Draw(t, "manager"), Pool: rapid.String().Draw(t, "pool")}
		spec := runner.Spec{Ref: runner.Ref{Owner: owner, Name: owner.NewName()}, Labels: runner.Labels{StopGrace: time.Hour}}
		spec.Image, spec.Secrets = "a", map[string]registration.Secret{"TOKEN": registration.NewSecret("hunter22")}
		for _, path := range rapid.SliceOfDistinct(paths, rapid.ID).Draw(t, "paths") {
			spec.Files = append(spec.Files, runner.File{Path: path, Content: path})
		}
		pod, secret, err := backend.Render(spec)
		require.NoError(t, err)
		assert.Empty(t, apivalidation.ValidateObjectMeta(&pod.ObjectMeta, false, apivalidation.NameIsDNSLabel, field.NewPath("pod")))
		assert.NotContains(t, pod.String(), "hunter22")
		assert.Len(t, secret.Data, len(spec.Files)+1, "no key is used twice")
		for key := range secret.Data {
			assert.Empty(t, validation.IsConfigMapKey(key))
		}
	})
}

func TestNamesThatNoLabelCanHoldAreBroughtNearOne(t *testing.T) {
	var labels map[string]string
	backend := newBackend(t, kubernetes.Config{
		Namespace: "ci", REST: answeringServer(t, http.StatusOK, "{}"),
		Customize: func(_ context.Context, _ runner.Spec, pod *corev1.Pod) error {
			labels = pod.Labels
			return context.Canceled
		},
	})
	_, _ = backend.Start(t.Context(), newSpec(runner.Template{Image: "a"}))
	assert.Subset(t, labels, map[string]string{"v1.runnerkit/manager": "Acme-Inc", "v1.runnerkit/pool": "Linux-ARM-64"})
}

func TestMissingAuthProviderNamesItsImport(t *testing.T) {
	backend := newBackend(t, kubernetes.Config{Namespace: "ci", REST: &rest.Config{AuthProvider: &clientcmdapi.AuthProviderConfig{Name: "oidc"}}})
	_, err := backend.List(t.Context(), runner.Owner{})
	assert.Contains(t, runner.Diagnose(err).Hint, "k8s.io/client-go/plugin/pkg/client/auth/oidc")
}
