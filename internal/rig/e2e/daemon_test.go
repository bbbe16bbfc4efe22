//go:build linux

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/rig/testbed/kubetest"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/providers/scalr/scalrtest"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
	"github.com/runnerkit/runnerkit/runner"
)

// backendConfig returns the backend key of a pool at s. An empty dockerHost means DOCKER_HOST.
func backendConfig(s site, dockerHost string) string {
	switch s.Kind {
	case onDocker:
		return fmt.Sprintf("docker: {host: %q}", dockerHost)
	case onKubernetes:
		return fmt.Sprintf("kubernetes: {kubeconfig: %q, podTemplate: %s}", s.Kubeconfig, kubetest.RestrictedPod)
	}
	return fmt.Sprintf("process: {dir: %q, install: %q}", filepath.Join(s.Dir, "runners"), filepath.Join(s.Dir, "install"))
}

// daemon is runnerd, in one child process after another.
type daemon struct {
	t                    testing.TB
	program, config, log string
	client               http.Client

	// bed, if set, keeps it from being root on the process backend.
	bed *bed
	cmd *exec.Cmd
	// exited is closed once cmd has ended.
	exited chan struct{}
	// logStart is where cmd's part of the log begins.
	logStart int64
	address  string
}

func todaysDaemon(t testing.TB) string { return build(t, "../../../examples/runnerd") }

// newDaemon starts nothing. The log is among the test's artifacts, which -artifacts keeps.
func newDaemon(t testing.TB, config string) *daemon {
	dir := t.ArtifactDir()
	d := &daemon{
		t: t, program: todaysDaemon(t), config: filepath.Join(dir, "runnerd.yaml"), log: filepath.Join(dir, "runnerd.log"),
		client: http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}},
	}
	require.NoError(t, os.WriteFile(d.config, []byte(config), 0o600))
	t.Cleanup(func() {
		if d.cmd == nil {
			return
		}
		d.kill()
		if t.Failed() {
			log := d.readLog()
			t.Logf("the end of the daemon's log:\n%s", log[max(0, len(log)-16<<10):])
		}
	})
	return d
}

func (d *daemon) start() {
	log, err := os.OpenFile(d.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(d.t, err)
	defer log.Close()
	d.logStart, err = log.Seek(0, io.SeekEnd)
	require.NoError(d.t, err)

	cmd, exited := exec.Command(d.program, "run", "--config", d.config, "--drain-on-exit"), make(chan struct{})
	cmd.Env = append(os.Environ(), "STATE_DIRECTORY="+filepath.Join(filepath.Dir(d.config), "state"),
		"GITHUB_TOKEN="+githubtest.DefaultToken, "TERRAFORM_TOKEN="+terraformtest.DefaultToken, "SCALR_TOKEN="+scalrtest.DefaultToken)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if d.bed != nil {
		d.bed.dropRoot(cmd, filepath.Dir(d.config))
	}
	require.NoError(d.t, cmd.Start())
	d.cmd, d.exited, d.address = cmd, exited, ""
	go func() {
		defer close(exited)
		_ = cmd.Wait()
	}()
}

// startStandby waits until d leads, and starts a second daemon with its config, state and log. The config needs an elector.
func (d *daemon) startStandby() *daemon {
	d.awaitMode(runner.ModeActive)
	standby := *d
	standby.start()
	d.t.Cleanup(standby.kill)
	standby.awaitMode(runner.ModeStandby)
	return &standby
}

// awaitMode reads the metrics, which a standby does not pass on to the leader.
func (d *daemon) awaitMode(mode runner.Mode) {
	metric := regexp.MustCompile(fmt.Sprintf(`\nrunnerkit_manager_mode{.*mode=%q} 1\n`, mode))
	for began := time.Now(); !metric.Match(d.get("/metrics")); time.Sleep(poll) {
		require.Less(d.t, time.Since(began), patience, "the daemon is not %s", mode)
	}
}

// kill is kill -9. It returns once the daemon is dead.
func (d *daemon) kill() {
	_ = d.cmd.Process.Kill()
	<-d.exited
}

func (d *daemon) requireAlive() {
	select {
	case <-d.exited:
		require.Fail(d.t, "the daemon has exited", d.cmd.ProcessState.String())
	default:
	}
}

// drain returns once the daemon has drained and exited.
func (d *daemon) drain() {
	require.NoError(d.t, d.cmd.Process.Signal(syscall.SIGTERM))
	select {
	case <-d.exited:
		assert.True(d.t, d.cmd.ProcessState.Success(), "the daemon drained with %s", d.cmd.ProcessState)
	case <-time.After(patience):
		require.Fail(d.t, "the daemon does not drain")
	}
}

func (d *daemon) readLog() []byte {
	log, err := os.ReadFile(d.log)
	require.NoError(d.t, err)
	return log
}

var listening = regexp.MustCompile(`msg=listening .*address=(\S+)\n`)

// get waits until the daemon listens.
func (d *daemon) get(path string) []byte {
	for began := time.Now(); d.address == ""; time.Sleep(poll) {
		d.requireAlive()
		require.Less(d.t, time.Since(began), patience, "the daemon does not listen")
		if match := listening.FindSubmatch(d.readLog()[d.logStart:]); match != nil {
			d.address = string(match[1])
		}
	}
	resp, err := d.client.Get("http://" + d.address + path)
	require.NoError(d.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(d.t, err)
	require.Equal(d.t, http.StatusOK, resp.StatusCode, "%s", body)
	return body
}

func (d *daemon) status() (status runner.Status) {
	require.NoError(d.t, json.Unmarshal(d.get("/api/status"), &status))
	return status
}

// figure returns the number that follows name at the start of a line of text.
func (d *daemon) figure(text []byte, name string) int {
	_, rest, found := bytes.Cut(text, []byte("\n"+name))
	require.True(d.t, found, "there is no figure %q", name)
	value, err := strconv.ParseFloat(string(bytes.Fields(rest)[0]), 64)
	require.NoError(d.t, err)
	return int(value)
}
