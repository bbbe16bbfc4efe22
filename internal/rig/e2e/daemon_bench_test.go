//go:build linux

package e2e

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/runner"
)

// BenchmarkIdleDaemon reports the resident memory of runnerd with one GitHub scale
// set and no job, and the part of it that is not the program's own file.
func BenchmarkIdleDaemon(b *testing.B) {
	// Long enough for a second look, and for the first empty poll of the message queue.
	const settling = time.Minute
	for _, kind := range []string{onProcess, onDocker, onKubernetes} {
		b.Run(kind, func(b *testing.B) {
			place, service := newBed(b, kind), githubtest.NewServer(githubtest.Config{})
			b.Cleanup(service.Close)
			place.serve(service)
			d := newDaemon(b, fmt.Sprintf(`{name: %s, listen: "127.0.0.1:0", pools: [{name: %s, max: 20,
				provider: {github: {url: "%s/acme", tokenEnv: GITHUB_TOKEN}}, backend: {%s}}]}`,
				place.Manager, poolName, place.URL, backendConfig(place.site, "")))
			var resident, anonymous int
			for b.Loop() {
				d.start()
				time.Sleep(settling)
				require.Equal(b, runner.HealthOK, d.status().Pool(poolName).Health)
				require.NotEmpty(b, service.Record().ScaleSets[0].Listener)
				status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", d.cmd.Process.Pid))
				require.NoError(b, err)
				resident, anonymous = max(resident, d.figure(status, "VmRSS:")), max(anonymous, d.figure(status, "RssAnon:"))
				d.drain()
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(resident)/1024, "resident-MiB")
			b.ReportMetric(float64(anonymous)/1024, "anonymous-MiB")
		})
	}
}
