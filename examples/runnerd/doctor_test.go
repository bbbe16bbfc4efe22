package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
)

func (s *site) doctor(want int, args ...string) string {
	s.t.Helper()
	out := expect(s.t, want, append([]string{"doctor", "--config", s.path}, args...)...)
	s.t.Log(out)
	return out
}

func TestDoctorBootsAndRemovesARunnerOfEveryProvider(t *testing.T) {
	s := newSite(t, linuxPool+infraPool+scalrPool+directPools+withToken)
	out := s.doctor(0)
	for _, pool := range []string{"linux", "infra", "scalr", "tools", "servers"} {
		assert.Contains(t, out, "✓ "+pool+": a trial runner")
		assert.Contains(t, out, "✓ "+pool+": nothing of the trial is left")
	}
	assert.Contains(t, out, "0 faults, 0 warnings")
	calls := s.github.Record().Calls
	assert.Equal(t, 1, calls[githubtest.OpScaleSetJITConfig])
	assert.Zero(t, calls[githubtest.OpCreateSession])
	s.assertClean()
}

func TestDoctorLeavesARunningDaemonAlone(t *testing.T) {
	s := newSite(t, linuxPool)
	s.start()
	job := s.holdJob()
	s.doctor(0)
	record := s.github.Record()
	require.Len(t, record.Runners, 1)
	assert.Equal(t, s.github.Job(job).Runner, record.Runners[0].Name)
	assert.Equal(t, []int{1, 1, 0}, []int{record.Running, record.Calls[githubtest.OpCreateSession], record.Calls[githubtest.OpDeleteSession]})
	s.github.Finish(job)
	awaitGitHub(t, s.github, func(r githubtest.Record) bool { return r.Done == 1 })
}

func TestDoctorLetsItsRunnerFinishAJob(t *testing.T) {
	s := newSite(t, infraPool+"\n    jobTimeout: 1ms")
	run := s.terraform.Queue(terraformtest.Run{AgentPool: "infra", PlanOnly: true, Hold: true})
	out, status := begin(t.Context(), "doctor", "--config", s.path)
	out.await(t, "has taken a job")
	s.terraform.Finish(run)
	require.Equal(t, 0, <-status, "%s", out)
	assert.Equal(t, "planned_and_finished", s.terraform.RunState(run).Status)
	s.assertClean()
}

func TestDoctorClearsUpAfterOneThatWasKilled(t *testing.T) {
	s := newSite(t, strings.Replace(infraPool, "$SELF, stand-in, terraform", "sleep, 600", 1))
	killed, out := spawn(t, nil, "doctor", "--config", s.path)
	out.await(t, "starting a trial runner")
	eventually(t, func(t *assert.CollectT) { assert.Equal(t, 1, s.terraform.Record().Tokens) })
	require.NoError(t, killed.Process.Kill())
	require.Error(t, killed.Wait())

	s.configure(infraPool)
	s.doctor(0)
	s.assertClean()
}

func TestDoctorNamesAnAgentThatNeverRegisters(t *testing.T) {
	s := newSite(t, strings.Replace(infraPool, "$SELF, stand-in, terraform", "sleep, 600", 1))
	assert.Regexp(t, `(?s)✗ infra: a trial runner.*never_registered.*never (been )?used`, s.doctor(1, "--start-timeout", "3s"))
	s.assertClean()
}

func TestDoctorNamesATokenOfTheWrongKindAndGoesOnToOtherPools(t *testing.T) {
	s := newSite(t, infraPool+linuxPool)
	s.terraform.SetAPIToken(terraformtest.DefaultToken, terraformtest.ReadWorkspaces)
	out := s.doctor(1)
	assert.Regexp(t, `(?s)✗ infra: .*Manage Agent Pools.*infra: no trial runner`, out)
	assert.Contains(t, out, "✓ linux: a trial runner comes online")
	assert.NotContains(t, out, terraformtest.DefaultToken)
	assert.NotContains(t, s.doctor(0, "linux", "--no-trial"), "trial")
}

func TestDoctorNamesTheWrongProgram(t *testing.T) {
	s := newSite(t, strings.Replace(directPools, "serve-lease", "version, --grpc-port=30000", 1)+withToken)
	assert.Regexp(t, `(?s)✗ servers: a trial runner.*bad_command.*\| unknown flag: --grpc-port`, s.doctor(1, "servers"))
	s.assertClean()
}

func TestDoctorNamesARefusedRegistrationAndAMissingSecret(t *testing.T) {
	s := newSite(t, linuxPool+strings.Replace(infraPool, "agentPool", "webhook: {secretFile: absent}, agentPool", 1))
	s.github.Inject(githubtest.Fault{Operation: githubtest.OpScaleSetJITConfig, Status: 403})
	assert.Regexp(t, `(?s)✗ infra: the secret of /webhooks/infra.*✗ linux: a trial runner.*credential_rejected`, s.doctor(1, "linux"))
}
