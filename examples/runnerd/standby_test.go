package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/runner"
)

const withElector = "\nelector: {process: {dir: locks}}"

func TestANewLeaderServesTheFileAndThePauses(t *testing.T) {
	s := newSite(t, linuxPool+scalrPool+withElector)
	leader, _ := s.spawnDaemon()
	s.awaitStatus(func(s api.Status) bool { return s.Mode == runner.ModeActive })
	standby := s.start()
	s.configure(linuxPool + infraPool + warm + withElector)
	s.ask(0, "reload")
	s.ask(0, "pause", "linux")
	agent := s.awaitIdle("infra")
	stopDaemon(t, leader)

	assert.Equal(t, agent, s.awaitIdle("infra"))
	assert.Equal(t, runner.ModePaused, standby.manager.Status().Pool("linux").Mode)
	s.awaitStatus(func(s api.Status) bool { return len(s.Pools) == 2 })
	s.ask(0, "drain", "infra")
}

func TestAStandbyGivesTheLeadersAnswerOrSaysThatItCannot(t *testing.T) {
	hooked := strings.Replace(infraPool, "tokenFile:", "webhook: {secretFile: api-token}, tokenFile:", 1)
	s := newSite(t, linuxPool+hooked+directPools+withToken+withElector+"\nwebhookListen: 127.0.0.1:0")
	leader := s.start()
	s.awaitStatus(func(s api.Status) bool { return s.Mode == runner.ModeActive })
	standby := s.start()
	assert.Equal(t, "standby\n", request(standby.server.Main, "GET", "/readyz", "").Body.String())

	job := s.holdJob()
	eventually(t, func(t *assert.CollectT) { assert.Contains(t, s.ask(0, "why", "linux"), "1 busy") })
	s.github.Finish(job)
	assert.Contains(t, s.ask(0, "exec", "tools", "--", "echo", "through"), "through")
	s.ask(0, "pause", "infra")
	assert.Equal(t, runner.ModePaused, leader.manager.Status().Pool("infra").Mode)
	page := func(d *daemon) int {
		return request(d.server.Main, "GET", "/", "", "Authorization", "Bearer "+apiToken).Code
	}
	webhook := func(d *daemon) int { return request(d.server.Webhooks, "POST", "/webhooks/infra", "{}").Code }
	assert.Equal(t, page(leader), page(standby))
	assert.Equal(t, webhook(leader), webhook(standby))
	assert.Equal(t, http.StatusUnauthorized, request(standby.server.Main, "GET", "/api/status", "").Code)

	leader.server.Main.Close()
	assert.Contains(t, s.ask(1, "status"), "on standby, and cannot reach the leader")
	assert.Equal(t, http.StatusServiceUnavailable, page(standby))
	leader.server.Webhooks.Close()
	assert.Equal(t, http.StatusServiceUnavailable, webhook(standby))
}
