//go:build linux

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/internal/rig/testbed/kubetest"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
)

const handLabel = "by-hand"

// handRunner is GitHub's runner, started with the fewest calls and with no code of the library.
type handRunner interface {
	start(env []string) error
	// remove returns once the runner, whose job has ended, is gone.
	remove() error
}

// newHandRunner does all that can be done before there is a job, such as unpacking the runner.
func newHandRunner(t testing.TB, place *bed) handRunner {
	switch place.Kind {
	case onDocker:
		engine, err := client.New(client.FromEnv)
		require.NoError(t, err)
		return handContainer{engine, testbed.Name("hand"), place.Image}
	case onKubernetes:
		return handPod{place.namespace, testbed.Name("hand"), place.Image}
	}
	cmd := exec.Command("./run.sh")
	// Linux shares the processors out by session, and each of the backend's runners has its own.
	cmd.Dir, cmd.SysProcAttr = t.TempDir(), &syscall.SysProcAttr{Setsid: true}
	require.NoError(t, os.CopyFS(cmd.Dir, os.DirFS(testbed.Runner(t))))
	return handProcess{cmd}
}

// startByHand registers a runner and starts it, with the variables that the provider sets.
func startByHand(ctx context.Context, github string, r handRunner) error {
	body := fmt.Sprintf(`{"name": %q, "runner_group_id": 1, "labels": [%q], "work_folder": "_work"}`, testbed.Name("hand"), handLabel)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, github+"/api/v3/orgs/acme/actions/runners/generate-jitconfig", strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+githubtest.DefaultToken)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	var made struct {
		Config string `json:"encoded_jit_config"`
	}
	if err := json.NewDecoder(resp.Body).Decode(&made); err != nil || made.Config == "" {
		return errors.Join(err, errors.New("register a runner: "+resp.Status))
	}
	return r.start([]string{
		"ACTIONS_RUNNER_INPUT_JITCONFIG=" + made.Config,
		"RUNNER_ALLOW_RUNASROOT=1", "RUNNER_MANUALLY_TRAP_SIG=1", "ACTIONS_RUNNER_PRINT_LOG_TO_STDOUT=1",
	})
}

type handProcess struct{ *exec.Cmd }

func (p handProcess) start(env []string) error {
	p.Env = append(env, "PATH="+os.Getenv("PATH"), "HOME="+p.Dir)
	return p.Start()
}

func (p handProcess) remove() error { return errors.Join(p.Wait(), os.RemoveAll(p.Dir)) }

type handContainer struct {
	engine      *client.Client
	name, image string
}

func (c handContainer) start(env []string) error {
	config := &container.Config{Image: c.image, Entrypoint: []string{imageHome + "/run.sh"}, Env: env}
	_, err := c.engine.ContainerCreate(context.Background(), client.ContainerCreateOptions{Name: c.name, Config: config})
	if err == nil {
		_, err = c.engine.ContainerStart(context.Background(), c.name, client.ContainerStartOptions{})
	}
	return err
}

func (c handContainer) remove() error {
	defer c.engine.Close()
	_, err := c.engine.ContainerRemove(context.Background(), c.name, client.ContainerRemoveOptions{Force: true})
	return err
}

type handPod struct {
	namespace   *kubetest.Namespace
	name, image string
}

func (p handPod) start(env []string) error {
	var pod corev1.Pod
	if err := yaml.Unmarshal([]byte(kubetest.RestrictedPod), &pod); err != nil {
		return err
	}
	pod.Name, pod.Spec.RestartPolicy, pod.Spec.AutomountServiceAccountToken = p.name, corev1.RestartPolicyNever, new(false)
	own := &pod.Spec.Containers[0]
	own.Image, own.ImagePullPolicy, own.Command = p.image, corev1.PullIfNotPresent, []string{imageHome + "/run.sh"}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		own.Env = append(own.Env, corev1.EnvVar{Name: name, Value: value})
	}
	text, err := json.Marshal(pod)
	if err != nil {
		return err
	}
	return p.namespace.Do(http.MethodPost, "pods", string(text), nil)
}

func (p handPod) remove() error {
	var pod corev1.Pod
	for ; pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed; time.Sleep(poll) {
		if err := p.namespace.Do(http.MethodGet, "pods/"+p.name, "", &pod); err != nil {
			return err
		}
	}
	return p.namespace.Do(http.MethodDelete, "pods/"+p.name, "", nil)
}
