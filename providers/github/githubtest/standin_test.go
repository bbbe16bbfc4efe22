package githubtest_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/github/githubtest"
)

// start runs a stand-in until it blocks, and returns a function that waits for its end.
func start(ctx context.Context, c client, config string, s githubtest.StandIn) func() (int, string) {
	var output strings.Builder
	s.Args, s.Transport, s.Stdout, s.Stderr = []string{"--jitconfig", config}, c.Transport(), &output, &output
	exited := make(chan int, 1)
	go func() { exited <- s.Run(ctx) }()
	synctest.Wait()
	return func() (int, string) {
		code := <-exited
		return code, output.String()
	}
}

func TestStandInExitsZeroHoweverItsJobEnds(t *testing.T) {
	type ending struct {
		job                githubtest.Job
		steps              error
		result, conclusion string
	}
	for _, tc := range []ending{
		{githubtest.Job{Duration: time.Minute}, nil, "Succeeded", "success"},
		{githubtest.Job{Fail: true}, nil, "Failed", "failure"},
		{githubtest.Job{}, errors.New("no daemon"), "Failed", "failure"},
		{githubtest.Job{Hold: true}, nil, "Canceled", "cancelled"},
	} {
		bubble(t, githubtest.Config{}, func(t *testing.T, c client) {
			_, config := c.register("a")
			wait := start(t.Context(), c, config, githubtest.StandIn{Steps: func(context.Context, githubtest.Job) error { return tc.steps }})
			tc.job.Labels = linux
			id := c.Queue(tc.job)[0]
			time.Sleep(time.Hour)
			c.Cancel(id)
			code, output := wait()
			assert.Zero(t, code)
			assert.Contains(t, output, "Z: Job build completed with result: "+tc.result+"\n")
			assert.Equal(t, tc.conclusion, c.Job(id).Conclusion)
			assert.False(t, c.Job(id).Killed)
			assert.Empty(t, c.Record().Runners)

			code, output = start(t.Context(), c, config, githubtest.StandIn{})()
			assert.Zero(t, code)
			assert.Contains(t, output, "The runner registration has been deleted", "a config serves once")
		})
	}
}

func TestSignalOrKillOfABusyStandInCountsAsAKilledJob(t *testing.T) {
	for want, left := range map[int]int{143: 0, 137: 1} {
		bubble(t, githubtest.Config{}, func(t *testing.T, c client) {
			_, config := c.register("a")
			c.Queue(githubtest.Job{Labels: linux, Hold: true})
			ctx, kill := context.WithCancel(t.Context())
			defer kill()
			signals := make(chan os.Signal)
			wait := start(ctx, c, config, githubtest.StandIn{Signals: signals})
			if want == 137 {
				kill()
			} else {
				signals <- syscall.SIGTERM
			}
			code, _ := wait()
			record := c.Record()
			assert.Equal(t, want, code)
			assert.Equal(t, 1, record.Killed)
			assert.Zero(t, record.Running+record.Done)
			assert.Len(t, record.Runners, left)
		})
	}
}

func TestIdleStandInLeavesItsRegistrationWhenSignalledAndEndsWithIt(t *testing.T) {
	bubble(t, githubtest.Config{}, func(t *testing.T, c client) {
		id, config := c.register("a")
		signals := make(chan os.Signal)
		wait := start(t.Context(), c, config, githubtest.StandIn{Signals: signals})
		assert.Equal(t, "online", c.get(runners+"/"+id).text("status"))
		signals <- os.Interrupt
		code, _ := wait()
		assert.Equal(t, 130, code)
		assert.Equal(t, "offline", c.get(runners+"/"+id).text("status"))

		wait = start(t.Context(), c, config, githubtest.StandIn{})
		require.Equal(t, 204, c.do("DELETE", runners+"/"+id, "").status)
		code, output := wait()
		assert.Zero(t, code)
		assert.Contains(t, output, "\nThe runner no longer exists on the server.")
	})
}

func TestStandInNamesWhatStopsIt(t *testing.T) {
	retire := func(c client) {
		c.RetireVersion("2.296.2")
		c.RetireVersion("2.333.0")
	}
	withCode := only("ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE", "1")
	for _, tc := range []struct {
		standIn githubtest.StandIn
		arrange func(client)
		code    int
		line    string
	}{
		{githubtest.StandIn{Root: true}, func(client) {}, 0, "Must not run interactively with sudo"},
		{githubtest.StandIn{Version: "2.296.2"}, retire, 0, "Runner version v2.296.2 is deprecated"},
		{githubtest.StandIn{Version: "2.296.2", Getenv: withCode}, retire, 0, "deprecated"},
		{githubtest.StandIn{Version: "2.333.0", Getenv: withCode}, retire, 7, "An error occurred: Runner version v2.333.0"},
		{githubtest.StandIn{}, func(c client) { c.SetClockSkew(20 * time.Minute) }, 0, "clock may be out of sync"},
		{githubtest.StandIn{}, func(c client) { _ = c.Connect("a") }, 0, "Stop retry on SessionConflictException"},
	} {
		bubble(t, githubtest.Config{}, func(t *testing.T, c client) {
			_, config := c.register("a")
			tc.arrange(c)
			code, output := start(t.Context(), c, config, tc.standIn)()
			assert.Equal(t, tc.code, code)
			assert.Contains(t, output, tc.line)
		})
	}
}

// only is an environment of one variable.
func only(name, value string) func(string) string {
	return func(asked string) string { return map[string]string{name: value}[asked] }
}
