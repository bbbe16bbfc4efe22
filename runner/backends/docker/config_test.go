package docker_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/docker"
)

func mistaken(err error) (names []string) {
	for _, mistake := range fields.Split(err) {
		names = append(names, mistake.Field)
	}
	return names
}

func TestNewReportsEveryMistakeByField(t *testing.T) {
	_, err := docker.New(docker.Config{
		Host: "ssh://me:hunter2@build.test", Platform: "arm64", PullPolicy: "sometimes",
		Registries:      []docker.Registry{{Host: "https://registry.test"}},
		ContainerConfig: &container.Config{Image: "agent", Cmd: []string{"run"}, Tty: true},
		HostConfig:      &container.HostConfig{AutoRemove: true, RestartPolicy: container.RestartPolicy{Name: "always"}},
	})
	require.ErrorIs(t, err, runner.ErrInvalid)
	assert.NotContains(t, err.Error(), "hunter2")
	assert.Equal(t, []string{
		"Host", "Platform", "PullPolicy", "Registries[0].Host", "Registries[0].Username", "Registries[0].Password",
		"ContainerConfig.Image", "ContainerConfig", "ContainerConfig.Tty", "HostConfig.AutoRemove", "HostConfig.RestartPolicy",
	}, mistaken(err))
}

func TestTemplateMistakesAndConflictsAreNamed(t *testing.T) {
	backend := newBackend(t, docker.Config{
		ContainerConfig: &container.Config{Env: []string{"TZ=UTC"}},
		HostConfig:      &container.HostConfig{NetworkMode: "host", Resources: container.Resources{Memory: 1 << 30, CPUShares: 2}},
	})
	err := backend.Describe().Validator.ValidateTemplate(runner.Template{
		Image: "Agent One", CPU: 1, Memory: 1 << 30, Port: 80, Env: map[string]string{"TZ": "CET"},
		Volumes: []runner.Volume{{Name: "work", Path: "work"}}, Sidecars: []runner.Container{{Name: "side", Memory: 512}},
	})
	assert.ElementsMatch(t, []string{"Image", "CPU", "Memory", "Port", "Env", "Volumes[0].Path", "Sidecars[0].Memory"}, mistaken(err))
}

func TestRevisionFollowsOnlyWhatShapesARunner(t *testing.T) {
	revision := func(config docker.Config) string { return newBackend(t, config).Describe().Revision }
	plain := revision(docker.Config{})
	assert.Equal(t, plain, revision(docker.Config{PullPolicy: docker.PullAlways, MinFreeBytes: 1, HostConfig: &container.HostConfig{}}))
	assert.NotEqual(t, plain, revision(docker.Config{Platform: "linux/arm64"}))
	assert.NotEqual(t, plain, revision(docker.Config{HostConfig: &container.HostConfig{ShmSize: 1 << 30}}))
}

// recordedEngine answers with the objects in testdata, as an engine with that API version.
func recordedEngine(t *testing.T, version string) *httptest.Server {
	data, err := os.ReadFile("testdata/format1.json")
	require.NoError(t, err)
	var answers map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(data, &answers))
	mux := http.NewServeMux()
	mux.HandleFunc("/_ping", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Api-Version", version) })
	for path, answer := range answers {
		mux.HandleFunc("GET /v"+version+path, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(answer) })
	}
	server := httptest.NewUnstartedServer(mux)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(server.Close)
	return server
}

func hostOf(server *httptest.Server) string { return "tcp://" + server.Listener.Addr().String() }

var recordedOwner = runner.Owner{Manager: "acme", Pool: "linux"}

func TestInstancesOfFormat1AreAdopted(t *testing.T) {
	server := recordedEngine(t, "1.41")
	server.Start()
	listed, err := newBackend(t, docker.Config{Host: hostOf(server)}).List(t.Context(), recordedOwner)
	require.NoError(t, err)
	require.Len(t, listed, 2)
	running, remnant := listed[0], listed[1]
	assert.Equal(t, runner.PhaseRunning, running.Phase)
	assert.Equal(t, runner.Labels{Revision: "r1", Credential: "at-1", StopGrace: time.Hour}, running.Labels)
	assert.Equal(t, time.UnixMilli(1767225660000), running.StoppedAt)
	assert.Equal(t, "127.0.0.1:49153", running.Address)
	assert.Equal(t, "arm64", running.Facts.ImageArchitecture)
	assert.Equal(t, runner.PhaseGone, remnant.Phase)
	assert.Equal(t, "at-2", remnant.Labels.Credential)
}

func TestOldEngineIsRefusedByName(t *testing.T) {
	server := recordedEngine(t, "1.40")
	server.Start()
	_, err := newBackend(t, docker.Config{Host: hostOf(server)}).List(t.Context(), recordedOwner)
	assert.ErrorIs(t, err, runner.ErrInvalid)
	assert.ErrorContains(t, err, "API 1.40")
}

// certDir holds one self-signed certificate, which serves as CA, server and client.
func certDir(t *testing.T) (string, tls.Certificate) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	dir := t.TempDir()
	for name, block := range map[string]*pem.Block{
		"ca.pem": {Type: "CERTIFICATE", Bytes: cert}, "cert.pem": {Type: "CERTIFICATE", Bytes: cert}, "key.pem": {Type: "PRIVATE KEY", Bytes: private},
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600))
	}
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"))
	require.NoError(t, err)
	return dir, pair
}

func TestDockerHostWithTLSIsAlwaysVerified(t *testing.T) {
	trusted, pair := certDir(t)
	stranger, _ := certDir(t)
	server := recordedEngine(t, "1.41")
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	server.TLS.ClientCAs.AddCert(pair.Leaf)
	server.StartTLS()
	t.Setenv("DOCKER_HOST", hostOf(server))
	t.Setenv("DOCKER_TLS_VERIFY", "")
	list := func(dir string) *runner.Diagnosis {
		t.Setenv("DOCKER_CERT_PATH", dir)
		_, err := newBackend(t, docker.Config{}).List(t.Context(), recordedOwner)
		return runner.Diagnose(err)
	}
	assert.Nil(t, list(trusted))
	assert.Equal(t, runner.CauseTLSTrust, list(stranger).Cause)
	assert.Contains(t, list(t.TempDir()).Message, "ca.pem")
}
