package scalr

import (
	"cmp"
	"regexp"
	"strconv"
	"time"

	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	defaultImage = "scalr/agent:1.15.0"
	// longestJob is the highest run timeout, and time for the agent to stop after it.
	longestJob = 12*time.Hour + 5*time.Minute
	// taskVariable makes an agent take one task and no other.
	taskVariable = "SCALR_AGENT_DEDICATED_TASK_ID"
)

// defaultTemplate holds what a pool may change.
func (c *Client) defaultTemplate() runner.Template {
	return runner.Template{
		Image: defaultImage, HostCommand: []string{"scalr-agent", "run"}, Network: c.config.Network,
		Env: map[string]string{"SCALR_URL": c.url.String(), "SCALR_AGENT_DRIVER": "local", "SCALR_AGENT_LOG_FORMAT": "json"},
	}
}

// agentTemplate holds what the provider relies on.
func agentTemplate(req runner.RegisterRequest, token registration.Secret) runner.Template {
	// A task that outlasts the drain is interrupted in time to save its state before the backend kills it.
	grace := cmp.Or(req.StopGrace, longestJob)
	shutdown := min(grace/2, time.Minute)
	drain := grace - shutdown - min(grace/12, 10*time.Second)
	env := map[string]string{
		"SCALR_AGENT_NAME":        req.Name,
		"SCALR_AGENT_SINGLE":      strconv.FormatBool(!req.Reusable),
		"SCALR_AGENT_CONCURRENCY": "1",

		"SCALR_AGENT_DISCONNECT_ON_STOP":        "1",
		"SCALR_AGENT_STATE_PERSISTENCE_ENABLED": "false",

		"SCALR_AGENT_WORKER_ON_STOP_ACTION":         "drain",
		"SCALR_AGENT_WORKER_DRAIN_TIMEOUT":          seconds(drain),
		"SCALR_AGENT_WORKER_GRACE_SHUTDOWN_TIMEOUT": seconds(shutdown),
	}
	if req.Job != "" {
		env[taskVariable] = req.Job
	}
	return runner.Template{
		Env: env, Secrets: map[string]registration.Secret{"SCALR_AGENT_TOKEN": token},
		Network: runner.Network{CAEnv: []string{"SCALR_AGENT_CA_CERT"}},
	}
}

// earlyImage matches Scalr's images up to 1.4, from before its launchers had taskVariable.
var earlyImage = regexp.MustCompile(`(^|/)scalr/agent[\w-]*:v?(0\.\d+|1\.[0-4])([.@-]|$)`)

func seconds(d time.Duration) string { return strconv.FormatInt(max(1, int64(d/time.Second)), 10) }
