//go:build linux

package e2e

import (
	"strings"
	"text/template"

	"github.com/stretchr/testify/require"
)

// A utilization below 1 keeps idle runners coming and going, so that scale-down races with jobs.
var soakConfig = template.Must(template.New("").Parse(`
name: {{.Manager}}
listen: 127.0.0.1:0
lookInterval: 1s
callTimeout: {{if eq .Kind "process"}}2s{{else}}20s{{end}}
pools:
{{- range .Pools}}
  - name: {{.Name}}
    max: {{$.Max}}
    utilization: 0.8
    idleTimeout: 0s
    reusable: {{.Reusable}}
    provider: { {{.Provider}} }
    backend: { {{$.Backend}} }
    runner:
      image: "{{$.Image}}"
      command: ["{{$.Program}}", {{.Role}}]
      env: {RUNNER_ALLOW_RUNASROOT: "1"}
      volumes: [{name: scratch, path: {{if ne $.Kind "process"}}/{{end}}scratch}]
{{- end}}
`))

func (s *soak) config(pools []soakPool) string {
	var text strings.Builder
	require.NoError(s.t, soakConfig.Execute(&text, struct {
		site
		Backend string
		Max     int
		Pools   []soakPool
	}{s.site, s.engine.backendConfig, s.form.max, pools}))
	return text.String()
}
