package scalr_test

import (
	"encoding/pem"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/agentsuite"
	"github.com/runnerkit/runnerkit/providers/scalr/scalrtest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
)

func TestAFailedTaskIsAFailedJobAlthoughItsAgentExitsZeroOrLivesOn(t *testing.T) {
	t.Parallel()
	for stage, reusable := range map[string]bool{"plan": true, "apply": false} {
		inWorld(t, scalrtest.Config{}, func(w *world) {
			m := w.Manage(runner.Pool{Reusable: reusable, Max: 1})
			run := w.Queue(1, agentsuite.Run{Workspace: "net", FailPlan: stage == "plan", FailApply: true, Duration: time.Second})[0]
			failure := w.AwaitFailure(m, time.Minute)
			jobs := w.server.RunState(run).Jobs
			assert.Equal(w, runner.CauseJobFailed, failure.Cause)
			assert.Equal(w, []string{jobs[len(jobs)-1].Task, stage, "net", run},
				[]string{failure.Job.ID, failure.Job.Name, failure.Job.Project, failure.Job.Workflow})
			assert.Regexp(w, "^"+address+`/v2/e/env-\d+/workspaces/ws-\d+/runs/`+run+"/$", failure.Job.URL)
			assert.Contains(w, failure.Detail, "Unexpected exit code: 1")
			assert.Contains(w, strings.Join(failure.LogTail, "\n"), "The agent task is errored.")
			if reusable {
				assert.Equal(w, "idle", w.server.Agents(infra)[0].Status)
			}
			w.DrainsClean(m)
			assert.Len(w, m.Pool().Failures, 1)
		})
	}
}

func TestAPoolWhoseAgentsNeverRegisterSaysWhy(t *testing.T) {
	t.Parallel()
	exit := &runner.Exit{Code: 1}
	for want, boot := range map[runner.Cause]runnertest.Boot{
		runner.CauseCredentialRejected: {Exit: exit, Output: "401 Client Error: Unauthorized for url\n"},
		runner.CauseTLSTrust:           {Exit: exit, Output: "[SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed\n"},
		runner.CauseUnreachable:        {Exit: exit, Output: "[Errno -2] Name or service not known\n"},
	} {
		inWorld(t, scalrtest.Config{}, func(w *world) {
			w.Backend = runnertest.NewBackend(runnertest.BackendConfig{Boot: func(runner.Spec) runnertest.Boot { return boot }})
			m := w.Manage(runner.Pool{Min: 1, StartTimeout: 2 * time.Minute})
			assert.Equal(w, want, w.AwaitFailure(m, 5*time.Minute).Cause)
			assert.NotEqual(w, runner.HealthOK, m.Pool().Health)
			w.DrainsClean(m)
		})
	}
}

func TestAgentsAreToldOfAPrivateCA(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(nil)
	server.Close()
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	inWorld(t, scalrtest.Config{}, func(w *world) {
		var files []runner.File
		w.UseBackend(runnertest.BackendConfig{Boot: func(spec runner.Spec) runnertest.Boot {
			files = spec.Files
			return runnertest.Boot{}
		}})
		m := w.Manage(runner.Pool{Min: 1, Runner: runner.Template{Network: runner.Network{CACerts: ca}}})
		w.Await("an agent", time.Minute, func() bool { return m.Pool().Count(runner.StateIdle) == 1 })
		require.Len(w, files, 1)
		assert.Contains(w, files[0].PathEnv, "SCALR_AGENT_CA_CERT")
		assert.Contains(w, files[0].Content, ca)
	})
}
