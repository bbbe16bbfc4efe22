package main

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/registration/mtls"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	patience = 2 * time.Minute
	apiToken = "the-api-token"
)

// TestMain lets the test binary be runnerd too, and both ends of a lease.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) < 2 || strings.HasPrefix(os.Args[1], "-"):
		_ = flag.Set("test.parallel", "8") // The tests mostly wait.
		_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
		_ = os.Setenv("STATE_DIRECTORY", os.DevNull) // A test that names no stateDir keeps out of the user's.
		goleak.VerifyTestMain(m)
	case os.Args[1] == "serve-lease":
		tls, _ := mtls.ServerConfigFromEnv()
		greet := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello from ", os.Getenv(runner.EnvName)) }
		server := &http.Server{Addr: "127.0.0.1:" + os.Getenv(runner.EnvPort), TLSConfig: tls, Handler: http.HandlerFunc(greet)}
		panic(server.ListenAndServeTLS("", ""))
	case os.Args[1] == "call-lease":
		callLease()
	default:
		main()
	}
}

// output is a buffer that a test reads while it is being written.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// await returns the last group of pattern, once the output has it.
func (o *output) await(t *testing.T, pattern string) string {
	t.Helper()
	re := regexp.MustCompile(pattern)
	eventually(t, func(t *assert.CollectT) { assert.Regexp(t, re, o.String()) })
	match := re.FindStringSubmatch(o.String())
	return match[len(match)-1]
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, patience, 20*time.Millisecond)
}

// begin starts a command in this process. Its channel yields the exit status.
func begin(ctx context.Context, args ...string) (*output, <-chan int) {
	out, status, root := &output{}, make(chan int, 1), rootCommand()
	root.SetOut(out)
	root.SetErr(out)
	root.SetIn(strings.NewReader(""))
	root.SetArgs(args)
	root.SetContext(ctx)
	go func() { status <- execute(root) }()
	return out, status
}

// expect runs a command that must exit with want, and returns its output.
func expect(t *testing.T, want int, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	out, status := begin(ctx, args...)
	require.Equal(t, want, <-status, "runnerd %s:\n%s", args, out)
	return out.String()
}

// spawn starts runnerd as a process of its own.
func spawn(t *testing.T, env []string, args ...string) (*exec.Cmd, *output) {
	out, cmd := &output{}, exec.Command(self(t), args...)
	cmd.Stdout, cmd.Stderr, cmd.Env = out, out, append(os.Environ(), env...)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	return cmd, out
}

func self(t *testing.T) string {
	program, err := os.Executable()
	require.NoError(t, err)
	return program
}

// site is a config file, with the demo's fake services behind it.
type site struct {
	*services
	t         *testing.T
	dir, path string
	// address is that of the daemon, once it runs.
	address string
}

// The pools of a site, in which $WORDS are filled in.
const (
	linuxPool = `
  - name: linux
    max: 3
    provider: {github: {url: "$GITHUB/acme", tokenFile: github-token}}
    backend: $HERE
    runner: {command: [$SELF, stand-in, github], env: {RUNNER_ALLOW_RUNASROOT: 1, GORACE: atexit_sleep_ms=0}}`
	// briskPool soon removes the runner too many that it starts when a brief job ends before GitHub has told of its start.
	briskPool = linuxPool + "\n    idleTimeout: 1s"
	infraPool = `
  - name: infra
    max: 3
    provider: {terraform: {address: "$TERRAFORM", organization: acme, agentPool: infra, tokenFile: terraform-token}}
    backend: $HERE
    runner: {command: [$SELF, stand-in, terraform]}`
	scalrPool = `
  - name: scalr
    max: 3
    provider: {scalr: {url: "$SCALR", agentPool: infra, tokenFile: scalr-token, sharedToken: true}}
    backend: $HERE
    runner: {command: [$SELF, stand-in, scalr]}`
	directPools = `
  - {name: tools, max: 3, provider: {direct: {}}, backend: $HERE}
  - {name: servers, max: 3, idleTimeout: 1s, provider: {direct: {lease: {}}}, backend: $HERE, runner: {command: [$SELF, serve-lease]}}`
	// warm is a further key of the pool before it.
	warm      = "\n    min: 1"
	withToken = "\nauth: {tokenFile: api-token}"
)

func newSite(t *testing.T, pools string) *site {
	t.Parallel()
	dir := t.TempDir()
	services, err := startServices(dir)
	require.NoError(t, err)
	t.Cleanup(services.close)
	s := &site{services: services, t: t, dir: dir, path: filepath.Join(dir, "runnerd.yaml")}
	s.writeFile("api-token", apiToken+"\n")
	s.configure(pools)
	return s
}

func (s *site) writeFile(name, text string) {
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

// configure takes the pools, and after them any keys of the top level.
func (s *site) configure(pools string) {
	s.writeFile("runnerd.yaml", strings.NewReplacer(
		"$GITHUB", s.urls.GitHub, "$TERRAFORM", s.urls.Terraform, "$SCALR", s.urls.Scalr,
		"$SELF", strconv.Quote(self(s.t)), "$HERE", "{process: {dir: runners, minFreeBytes: 0}}",
	).Replace("name: acme\nlisten: 127.0.0.1:0\npools:"+pools+"\nstateDir: state\n"))
}

// start runs a daemon in this process until the test ends, and then removes its runners.
func (s *site) start() *daemon {
	d, err := newDaemon(func() (*config.File, error) { return config.Load(s.path) }, slog.New(slog.NewTextHandler(s.t.Output(), nil)))
	require.NoError(s.t, err)
	s.address = d.server.Main.Addr()
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- d.run(ctx) }()
	s.t.Cleanup(func() {
		aborting, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if d.manager.Status().Mode != runner.ModeStandby {
			assert.NoError(s.t, d.manager.Abort(aborting))
		}
		stop()
		assert.NoError(s.t, <-stopped)
	})
	eventually(s.t, func(t *assert.CollectT) { assert.NotEqual(t, runner.ModePending, d.manager.Status().Mode) })
	return d
}

// to addresses a command to the site's daemon.
func (s *site) to(command string, args ...string) []string {
	return append([]string{command, "--addr", s.address, "--token-file", filepath.Join(s.dir, "api-token")}, args...)
}

func (s *site) ask(want int, command string, args ...string) string {
	s.t.Helper()
	return expect(s.t, want, s.to(command, args...)...)
}

// holdJob returns once a runner has a job that lasts until it is finished.
func (s *site) holdJob() int64 {
	id := s.github.Queue(githubtest.Job{Labels: []string{"linux"}, Hold: true})[0]
	awaitGitHub(s.t, s.github, func(r githubtest.Record) bool { return r.Running == 1 })
	return id
}

func awaitGitHub(t *testing.T, server *githubtest.Server, done func(githubtest.Record) bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	require.NoError(t, server.Wait(ctx, done), "%+v", server.Record())
}

// assertClean checks that no job was killed, and that nothing is left anywhere.
func (s *site) assertClean() {
	s.t.Helper()
	github, terraform, scalr := s.github.Record(), s.terraform.Record(), s.scalr.Record()
	assert.Zero(s.t, github.Killed+terraform.RunsLost+scalr.RunsLost, "jobs killed")
	assert.Empty(s.t, github.Runners)
	assert.Empty(s.t, github.Mistakes)
	assert.Zero(s.t, terraform.Tokens+terraform.Agents+scalr.Tokens+scalr.Agents, "%+v %+v", terraform, scalr)
	left, _ := filepath.Glob(filepath.Join(s.dir, "runners", "*-rk1*-*"))
	assert.Empty(s.t, left)
}

// request gives a request to one of the daemon's handlers. The headers are names and values.
func request(s http.Handler, method, target, body string, headers ...string) *httptest.ResponseRecorder {
	req, answer := httptest.NewRequest(method, target, strings.NewReader(body)), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	s.ServeHTTP(answer, req)
	return answer
}

// spawnDaemon runs a daemon in a process of its own, and returns that and its log.
func (s *site) spawnDaemon(flags ...string) (*exec.Cmd, *output) {
	cmd, log := spawn(s.t, nil, append([]string{"run", "--config", s.path, "--log-format", "json"}, flags...)...)
	s.address = log.await(s.t, `"address":"(.*?)"`)
	return cmd, log
}

func stopDaemon(t *testing.T, cmd *exec.Cmd) {
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(t, cmd.Wait())
}

func (s *site) killDaemon(cmd *exec.Cmd) {
	require.NoError(s.t, cmd.Process.Kill())
	_ = cmd.Wait()
	s.github.ExpireSessions() // As GitHub does in the end.
}

// awaitStatus returns the first status of which done approves.
func (s *site) awaitStatus(done func(api.Status) bool) (status api.Status) {
	s.t.Helper()
	eventually(s.t, func(t *assert.CollectT) {
		out, exit := begin(s.t.Context(), s.to("status", "--json")...)
		require.Zero(t, <-exit, "%s", out)
		status = api.Status{}
		require.NoError(t, json.Unmarshal([]byte(out.String()), &status))
		assert.True(t, done(status), "%s", out)
	})
	return status
}

func (s *site) awaitIdle(pool string) (name string) {
	s.t.Helper()
	return s.awaitStatus(func(s api.Status) bool { return s.Pool(pool).Count(runner.StateIdle) == 1 }).Pool(pool).Runners[0].Name
}

func awaitEmpty(t *testing.T, d *daemon, pool string) {
	eventually(t, func(t *assert.CollectT) { assert.Empty(t, d.manager.Status().Pool(pool).Runners) })
}

func (s *site) stateFile() string {
	files, _ := filepath.Glob(filepath.Join(s.dir, "state", "*-state.json"))
	require.Len(s.t, files, 1)
	return files[0]
}

func readText(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}
