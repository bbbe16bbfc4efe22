package github_test

import (
	"crypto/ed25519"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/providers/github"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

func mistakes[T any](_ T, err error) (names []string) {
	for _, mistake := range fields.Split(err) {
		names = append(names, mistake.Field)
	}
	return names
}

func TestNewClientReportsEveryMistakeByField(t *testing.T) {
	const url = "github.com/acme"
	token, key := registration.FromValue("t"), registration.NewSecret("not a key")
	for _, test := range []struct {
		config github.Config
		want   []string
	}{
		{github.Config{URL: url, Token: token}, nil},
		{github.Config{}, []string{"URL", "Token"}},
		{github.Config{URL: url, APIURL: "ftp://x", Token: token, PollInterval: -1, Network: runner.Network{CACerts: "ca.pem"}}, []string{"APIURL", "PollInterval", "Network.CACerts"}},
		{github.Config{URL: url, Token: token, App: &github.App{}}, []string{"App"}},
		{github.Config{URL: url, App: &github.App{InstallationID: -1}}, []string{"App.ID", "App.InstallationID", "App.Key"}},
		{github.Config{URL: url, App: &github.App{ID: "1", Key: key}}, []string{"App.Key"}},
		{github.Config{URL: url, App: &github.App{ID: "1", KeySource: token, Signer: appKey()}}, []string{"App.Key"}},
		{github.Config{URL: url, App: &github.App{ID: "1", Signer: ed25519.NewKeyFromSeed(make([]byte, 32))}}, []string{"App.Signer"}},
		{github.Config{URL: "github.com/enterprises/acme", App: &github.App{ID: "1", Signer: appKey()}}, []string{"App"}},
	} {
		assert.Equal(t, test.want, mistakes(github.NewClient(test.config)))
	}
}

func TestProvidersReportEveryMistakeByField(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		at := func(path string) *github.Client { return w.client(github.Config{URL: "github.com/" + path}) }
		assert.Equal(w, []string{"Name", "Group", "Labels[0]", "Labels[2]"},
			mistakes(at("acme/app").NewScaleSet(github.ScaleSetConfig{Group: "big", Labels: []string{"a,b", "c", "d\n"}})))
		assert.Equal(w, []string{"Labels", "Repositories[0]", "Repositories[1]"},
			mistakes(at("acme").NewPoller(github.PollerConfig{Repositories: []string{"app", "other/app", "acme/*"}})))
		assert.Equal(w, []string{"Labels", "Repositories"},
			mistakes(at("enterprises/acme").NewPoller(github.PollerConfig{Labels: slices.Repeat(linux, 101)})))

		_, err := at("acme").ScaleSet("").Demand(w.Context(), owner)
		assert.ErrorIs(w, err, runner.ErrInvalid)
		assert.Zero(w, w.allCalls())
	})
}

func TestRevisionChangesOnlyWithWhatARunnerIs(t *testing.T) {
	inWorld(t, githubtest.Config{}, func(w world) {
		client := w.client(github.Config{})
		revision := func(labels ...string) string { return w.poller(client, labels...).Describe().Revision }
		assert.Equal(w, revision("a", "b"), revision("B", "a"))
		assert.NotEqual(w, revision("a", "b"), revision("a"))
		assert.NotEqual(w, client.ScaleSet("a").Describe().Revision, client.ScaleSet("b").Describe().Revision)
		assert.Equal(w, "37872078baa55bf9", client.ScaleSet("linux").Describe().Revision, "a change would replace every idle runner at an upgrade")
	})
}

func TestDockerInDockerSharesTheSocketAndTheWorkAtTheSamePaths(t *testing.T) {
	template := github.DockerInDocker()
	require.Len(t, template.Sidecars, 1)
	daemon := template.Sidecars[0]
	for _, volume := range template.Volumes {
		if volume.Path != "" {
			assert.Contains(t, daemon.Mounts, runner.Mount{Volume: volume.Name, Path: volume.Path})
		}
	}
	assert.Contains(t, daemon.Mounts, runner.Mount{Volume: template.Setup[0].Mounts[0].Volume, Path: "/home/runner/externals"})
	assert.Contains(t, daemon.Args, "--host="+template.Env["DOCKER_HOST"])
	assert.Contains(t, daemon.Ready, "--host="+template.Env["DOCKER_HOST"])
}
