package runner_test

import (
	"encoding/json"
	"errors"
	"math"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/scaling"
)

func mistakenFields(err error) (paths []string) {
	for _, mistake := range fields.Split(err) {
		paths = append(paths, mistake.Field)
	}
	return paths
}

func TestABadConfigReportsEveryMistakeByField(t *testing.T) {
	provider, backend := fake.New(fake.Config{}), runnertest.NewBackend(runnertest.BackendConfig{})
	_, err := runner.NewManager(runner.Config{
		LookInterval: 30,
		Budgets:      []runner.Budget{{Name: "cpu", CPU: 4}, {Name: "cpu"}},
		Pools: []runner.Pool{
			{Name: "empty"},
			{
				Name: "empty", Provider: provider, Backend: backend, Min: 3, Max: 2, Reusable: true, JobTimeout: -1, Budget: "nosuch",
				Rules: []runner.Rule{{}}, Metadata: map[string]string{"big": strings.Repeat("x", 9000)},
			},
			{Name: "uncounted", Provider: provider, Backend: backend, Max: 1, Budget: "cpu"},
			{Name: "huge", Provider: provider, Backend: backend, Max: 1, Budget: "cpu", Runner: runner.Template{CPU: 5}},
			{Name: "warm", Provider: fake.New(fake.Config{BoundOnly: true}), Backend: backend, Min: 1, Max: 1},
			{Name: "template", Provider: provider, Backend: backend, Max: 1, Runner: runner.Template{
				CPU: math.NaN(), Memory: 4, Port: 70000,
				Env:      map[string]string{"TOKEN=hunter2": ""},
				Files:    []runner.File{{Path: "../up"}, {Path: "f"}, {Path: "f"}},
				Sidecars: []runner.Container{{Name: "runner", Mounts: []runner.Mount{{Volume: "nosuch", Path: "relative"}}}},
				Network:  runner.Network{CACerts: "/etc/ca.pem"},
			}},
		},
	})

	require.ErrorIs(t, err, runner.ErrInvalid)
	assert.ElementsMatch(t, []string{
		"Name", "LookInterval", "Budgets[1].Name", "Budgets[1]",
		"Pools[0].Max", "Pools[0].Provider", "Pools[0].Backend",
		"Pools[1].Name", "Pools[1].Min", "Pools[1].Reusable", "Pools[1].JobTimeout", "Pools[1].Budget",
		"Pools[1].Rules[0].Pattern", "Pools[1].Rules[0].Cause", "Pools[1].Metadata",
		"Pools[2].Runner.CPU", "Pools[3].Runner.CPU", "Pools[4].Min",
		"Pools[5].Runner.CPU", "Pools[5].Runner.Memory", "Pools[5].Runner.Port", "Pools[5].Runner.Env",
		"Pools[5].Runner.Files[0].Path", "Pools[5].Runner.Files[2].Path", "Pools[5].Runner.Sidecars[0].Name",
		"Pools[5].Runner.Sidecars[0].Mounts[0].Volume", "Pools[5].Runner.Sidecars[0].Mounts[0].Path", "Pools[5].Runner.Network.CACerts",
	}, mistakenFields(err))
	assert.NotContains(t, err.Error(), "hunter2")
	_, ok := errors.AsType[*runner.FieldError](err)
	assert.True(t, ok)
}

func TestAScalersOwnMistakesAreReported(t *testing.T) {
	_, err := runner.NewManager(runner.Config{Name: "acme", Pools: []runner.Pool{{
		Name: "linux", Provider: fake.New(fake.Config{}), Backend: runnertest.NewBackend(runnertest.BackendConfig{}), Max: 1,
		Scaler: scaling.Utilization(7),
	}}})
	assert.ErrorContains(t, err, "Pools[0].Scaler")
}

func TestNamesAreValidAndOwnedByOnePool(t *testing.T) {
	label := regexp.MustCompile(`^[a-z]([-a-z0-9]{0,43}[a-z0-9])$`)
	text := rapid.OneOf(rapid.String(), rapid.StringMatching(`[ab-]{0,3}`))
	rapid.Check(t, func(t *rapid.T) {
		a := runner.Owner{Manager: text.Draw(t, "manager"), Pool: text.Draw(t, "pool")}
		b := runner.Owner{Manager: text.Draw(t, "other manager"), Pool: text.Draw(t, "other pool")}
		name := a.NewName()
		assert.Regexp(t, label, name)
		assert.True(t, a.Owns(name))
		assert.Equal(t, a == b, b.Owns(name))
	})
}

// A later release must adopt the runners of this one.
func TestStoredNamesAndLabelsOfFormat1Open(t *testing.T) {
	text, err := os.ReadFile("testdata/runner-v1.json")
	require.NoError(t, err)
	var stored struct {
		Owner    runner.Owner
		ID, Name string
		Labels   runner.Labels
	}
	require.NoError(t, json.Unmarshal(text, &stored))

	assert.Equal(t, stored.ID, stored.Owner.ID())
	assert.True(t, stored.Owner.Owns(stored.Name))
	assert.Equal(t, runner.Labels{
		Revision: "785bb23c51b9d441", Job: "job-1", Credential: "at-1", StopGrace: time.Hour, CPU: 0.5, Memory: 1 << 30,
		Metadata: map[string]string{"team": "infra"},
	}, stored.Labels)
}

func TestEveryLabelHasAStoredSample(t *testing.T) {
	text, err := os.ReadFile("testdata/labels-v1.json")
	require.NoError(t, err)
	var labels runner.Labels
	require.NoError(t, json.Unmarshal(text, &labels))
	for field, value := range reflect.ValueOf(labels).Fields() {
		assert.False(t, value.IsZero(), "the sample lacks %s", field.Name)
	}
	written, err := json.Marshal(labels)
	require.NoError(t, err)
	assert.JSONEq(t, string(text), string(written))
}

func TestTheNetworkReachesTheRunnerAndItsSidecars(t *testing.T) {
	ca, err := os.ReadFile("testdata/ca.pem")
	require.NoError(t, err)
	specs := make(chan runner.Spec, 1)
	inScene(t, fake.Config{}, func(s *scene) {
		s.backend = runnertest.NewBackend(runnertest.BackendConfig{
			Programs: []runnertest.Program{s.provider},
			Boot:     func(spec runner.Spec) runnertest.Boot { specs <- spec; return runnertest.Boot{} },
		})
		pool := s.pool("linux")
		pool.Min, pool.Runner = 1, runner.Template{
			Env: map[string]string{"NO_PROXY": "mine"}, Sidecars: []runner.Container{{Name: "db"}},
			Network: runner.Network{CACerts: string(ca), Proxy: registration.NewSecret("http://me:pw@proxy:3128"), NoProxy: []string{".corp"}},
		}
		s.run(pool)
	})

	spec := <-specs
	require.Len(t, spec.Files, 1)
	assert.True(t, strings.HasPrefix(spec.Files[0].Content, string(ca)))
	assert.Contains(t, spec.Files[0].PathEnv, "SSL_CERT_FILE")
	assert.Equal(t, "http://me:pw@proxy:3128", spec.Secrets["HTTPS_PROXY"].Reveal())
	assert.Equal(t, "http://me:pw@proxy:3128", spec.Sidecars[0].Secrets["https_proxy"].Reveal())
	assert.Equal(t, "localhost,127.0.0.1,.corp", spec.Sidecars[0].Env["NO_PROXY"])
	assert.Equal(t, "mine", spec.Env["NO_PROXY"])
	assert.Zero(t, spec.Network.CACerts)
}
