//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/rig/postgres"
	"github.com/runnerkit/runnerkit/internal/rig/testbed"
)

// A utilization below 1 keeps idle runners coming and going, so that scale-down races with jobs.
var soakConfig = template.Must(template.New("").Parse(`
name: {{.Manager}}
listen: 127.0.0.1:0
lookInterval: 1s
callTimeout: {{if eq .Kind "process"}}2s{{else}}20s{{end}}
elector: {process: {dir: leader}}
{{- if .PostgresFile}}
history: {postgres: {urlFile: "{{.PostgresFile}}"}}
{{- end}}
pools:
{{- range .Pools}}
  - name: {{.Name}}
    max: {{.Max}}
    utilization: 0.8
    idleTimeout: 0s
    reusable: {{.Reusable}}
    provider: { {{.Provider}} }
  {{- if .Real}}
    backend: { {{$.RealBackend}} }
    runner: {image: "{{$.RealImage}}"}
  {{- else}}
    backend: { {{$.Backend}} }
    runner:
      image: "{{$.Image}}"
      command: ["{{$.Program}}", {{.Role}}]
      env: {RUNNER_ALLOW_RUNASROOT: "1"}
      volumes: [{name: scratch, path: {{if ne $.Kind "process"}}/{{end}}scratch}]
  {{- end}}
{{- end}}
`))

func (s *soak) config(pools []soakPool) string {
	values := struct {
		site
		Backend, RealBackend, RealImage, PostgresFile string
		Pools                                         []soakPool
	}{site: s.site, Backend: s.engine.backendConfig, RealBackend: s.engine.backendConfig, Pools: pools}
	if s.form.real && s.Kind == onProcess {
		values.RealBackend = fmt.Sprintf("process: {dir: %q, install: %q}", filepath.Join(s.Dir, "runners"), testbed.Runner(s.t))
	} else if s.form.real {
		values.RealImage = realImage(s.t)
	}
	if s.Kind == onKubernetes && postgres.Available() {
		values.PostgresFile = filepath.Join(s.t.TempDir(), "postgres-url")
		require.NoError(s.t, os.WriteFile(values.PostgresFile, []byte(postgres.URL(s.t)), 0o600))
	}
	var text strings.Builder
	require.NoError(s.t, soakConfig.Execute(&text, values))
	return text.String()
}
