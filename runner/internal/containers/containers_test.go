package containers

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
)

func TestContainersComeInOrderWithOnlyWhatIsTheirs(t *testing.T) {
	template := runner.Template{
		Image: "agent", Port: 8443, Env: map[string]string{"TZ": "UTC", runner.EnvName: "forged"},
		Files: []runner.File{
			{Path: "ca.pem", PathEnv: []string{"CA"}, Shared: true},
			{Path: "/etc/key", PathEnv: []string{"KEY"}},
		},
		Volumes:  []runner.Volume{{Name: "work", Path: "/work"}, {Name: "hidden"}},
		Sidecars: []runner.Container{{Name: "daemon", Image: "daemon", Env: map[string]string{"CA": "/own.pem"}}},
		Setup:    []runner.Container{{Name: "copy"}},
	}
	all := Of(runner.Spec{Ref: runner.Ref{Name: "r1"}, Template: template})
	require.Len(t, all, 3)
	setup, sidecar, main := all[0], all[1], all[2]

	assert.Equal(t, []Role{RoleSetup, RoleSidecar, RoleRunner}, []Role{setup.Role, sidecar.Role, main.Role})
	assert.Equal(t, []string{"Setup[0].", "Sidecars[0].", ""}, Fields(template))
	assert.Equal(t, []string{"agent", "daemon", "agent"}, []string{setup.Image, sidecar.Image, main.Image})
	assert.Equal(t, 2*time.Minute, sidecar.ReadyTimeout)
	assert.Equal(t, map[string]string{"CA": "/own.pem"}, template.Sidecars[0].Env, "the template is not changed")
	assert.Equal(t, "/own.pem", sidecar.Env["CA"])
	assert.Len(t, setup.Files, 1)
	assert.NotContains(t, setup.Env, "KEY")
	assert.Equal(t, []runner.Mount{{Volume: "work", Path: "/work"}}, main.Mounts)
	assert.Equal(t, map[string]string{
		"TZ": "UTC", "CA": "/runnerkit/files/ca.pem", "KEY": "/etc/key",
		runner.EnvName: "r1", runner.EnvFiles: FilesDir, runner.EnvPort: "8443",
	}, main.Env)
}
