package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
)

func TestAJobOutlivesARestartAndADrainOnExit(t *testing.T) {
	s := newSite(t, linuxPool)
	first, _ := s.spawnDaemon()
	job := s.holdJob()
	stopDaemon(t, first)

	second, log := s.spawnDaemon("--drain-on-exit")
	eventually(t, func(t *assert.CollectT) { assert.Contains(t, s.ask(0, "why", "linux"), "1 busy") })
	require.NoError(t, second.Process.Signal(os.Interrupt))
	log.await(t, `"mode":"draining"`)
	assert.Contains(t, s.ask(0, "status"), "acme is draining")
	s.github.Finish(job)
	require.NoError(t, second.Wait())

	assert.Equal(t, "success", s.github.Job(job).Conclusion)
	s.assertClean()
	assert.NotContains(t, log.String(), githubtest.DefaultToken)
	for line := range strings.Lines(log.String()) {
		assert.True(t, json.Valid([]byte(line)), line)
	}
}

func TestASecondSignalStopsWaitingAndKillsNoJob(t *testing.T) {
	s := newSite(t, linuxPool)
	cmd, log := s.spawnDaemon("--drain-on-exit")
	job := s.holdJob()
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	log.await(t, `"mode":"draining"`)
	stopDaemon(t, cmd)

	s.github.Finish(job)
	s.start()
	s.ask(0, "drain", "linux")
	assert.Equal(t, "success", s.github.Job(job).Conclusion)
}

func TestSIGHUPReloadsAndABadFileChangesNothing(t *testing.T) {
	s := newSite(t, linuxPool)
	cmd, log := s.spawnDaemon("--drain-on-exit")
	job := s.holdJob()
	reload := func(pools, logged string) (status api.Status) {
		s.configure(pools)
		require.NoError(t, cmd.Process.Signal(syscall.SIGHUP))
		log.await(t, logged)
		require.NoError(t, json.Unmarshal([]byte(s.ask(0, "status", "--json")), &status))
		return status
	}

	status := reload(strings.Replace(linuxPool, "max: 3", "max: 9\n    spaer: 1", 1), "the running config is kept.*spaer")
	assert.Equal(t, 3, status.Pool("linux").Max)
	assert.Contains(t, s.ask(0, "status"), `runnerd.yaml:6: pools[0].spaer: unknown key: did you mean "spare"?`)

	status = reload(strings.Replace(linuxPool, "$HERE", "{process: {dir: elsewhere}}", 1)+infraPool, `runnerd.yaml:7: pools\[0\].backend`)
	assert.Len(t, status.Pools, 1, "a pool that has runners cannot move, so no part of the file applies")

	status = reload(strings.Replace(linuxPool, "max: 3", "max: 9", 1)+infraPool, "reloaded the config")
	assert.Equal(t, 9, status.Pool("linux").Max)
	assert.Equal(t, runner.ModeActive, status.Pool("infra").Mode)
	assert.Empty(t, status.Reload.Errors)

	s.github.Finish(job)
	s.github.Queue(githubtest.Job{Labels: []string{"linux"}})
	awaitGitHub(t, s.github, func(r githubtest.Record) bool { return r.Done == 2 })
	assert.Equal(t, 1, s.github.Record().Calls[githubtest.OpCreateSession], "the session outlives the reloads")
	stopDaemon(t, cmd)
	s.assertClean()
}

func TestTheDemoServesJobsOfThreeServicesAndLeavesNothing(t *testing.T) {
	t.Parallel()
	temporary := t.TempDir()
	cmd, out := spawn(t, []string{"TMPDIR=" + temporary}, "demo", "--listen", "127.0.0.1:0")
	address := out.await(t, `--addr (\S+)\n`)
	for range 20 { // As a browser does when its page is closed.
		conn, err := net.Dial("tcp", address)
		require.NoError(t, err)
		_, err = fmt.Fprintf(conn, "GET /?part=script HTTP/1.1\r\nHost: %s\r\n\r\n", address)
		require.NoError(t, errors.Join(err, conn.Close()))
	}
	for _, line := range []string{"✓ linux", "✓ infra", "✗ scalr: job_failed", "✗ legacy: runner_outdated"} {
		out.await(t, line)
	}
	assert.Contains(t, expect(t, 0, "why", "legacy", "--addr", address), outdatedVersion)
	eventually(t, func(t *assert.CollectT) {
		assert.Contains(t, readPage(t, address, "part=usage&by=project"), `"key":"acme/docs"`, "only the invented week has that project")
	})

	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.NoError(t, cmd.Wait(), "%s", out)
	left, err := os.ReadDir(temporary)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func readPage(t require.TestingT, address, query string) string {
	answer, err := http.Get("http://" + address + "/?" + query)
	require.NoError(t, err)
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	require.NoError(t, err)
	return string(body)
}

func TestTheDashboardTellsOfARefusedReloadAndNamesConfigKeys(t *testing.T) {
	s := newSite(t, strings.Replace(linuxPool, "$SELF", "/no/such/program", 1))
	d := s.start()
	s.github.Queue(githubtest.Job{Labels: []string{"linux"}})
	s.configure(linuxPool + "\n    maxx: 3")
	require.Error(t, d.fleet.Reload())
	eventually(t, func(t *assert.CollectT) {
		assert.Regexp(t, `a reload failed.*maxx.*"hasHistory":true.*\(config key \w+\)`, readPage(t, s.address, "part=data"))
	})
}

func TestTheDashboardsOwnRequestsRaiseNoPrompt(t *testing.T) {
	server := newSite(t, linuxPool+withToken).start().server.Main
	assert.NotEmpty(t, request(server, "GET", "/", "").Header().Get("WWW-Authenticate"))
	refused := request(server, "GET", "/?part=data", "", "X-Requested-With", "XMLHttpRequest")
	assert.Equal(t, http.StatusUnauthorized, refused.Code)
	assert.Empty(t, refused.Header().Get("WWW-Authenticate"))
}

func TestTheDemoEndsOnceNobodyReadsIt(t *testing.T) {
	events := make(chan runner.Event, 1)
	events <- runner.Event{Diagnosis: &runner.Diagnosis{}}
	reader, writer := io.Pipe()
	require.NoError(t, reader.Close())
	assert.ErrorIs(t, narrate(writer, events), io.ErrClosedPipe)
}

func TestAWatchedFileIsAppliedWhenItsLinkIsSwapped(t *testing.T) {
	s := newSite(t, linuxPool)
	written := s.path
	swap := func(version, pools string) {
		s.configure(pools)
		require.NoError(t, os.Rename(written, filepath.Join(s.dir, version)))
		require.NoError(t, os.Symlink(version, filepath.Join(s.dir, "next")))
		require.NoError(t, os.Rename(filepath.Join(s.dir, "next"), s.path))
	}
	s.path = filepath.Join(s.dir, "mounted.yaml")
	swap("1", linuxPool)
	s.spawnDaemon("--watch")
	swap("2", linuxPool+"\n    spaer: 1")
	s.awaitStatus(func(s api.Status) bool { return s.Reload != nil && len(s.Reload.Errors) > 0 })
	swap("3", linuxPool+infraPool)
	s.awaitStatus(func(s api.Status) bool { return len(s.Pools) == 2 && len(s.Reload.Errors) == 0 })
}
