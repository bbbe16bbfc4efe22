package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/registration/mtls"
	"github.com/runnerkit/runnerkit/runner"
)

// callLease is a command under runnerd lease.
func callLease() {
	identity, _ := tls.LoadX509KeyPair(os.Getenv(mtls.EnvCertificateFile), os.Getenv(mtls.EnvKeyFile))
	ca, _ := os.ReadFile(os.Getenv(mtls.EnvCAFile))
	config := &tls.Config{Certificates: []tls.Certificate{identity}, RootCAs: x509.NewCertPool(), ServerName: os.Getenv(runner.EnvName)}
	config.RootCAs.AppendCertsFromPEM(ca)
	resp, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: config}}).Get("https://" + os.Getenv("RUNNERKIT_ADDRESS"))
	if err != nil {
		log.Fatal(err)
	}
	_, _ = io.Copy(os.Stdout, resp.Body)
}

func TestExecGivesACommandsOutputAndStatus(t *testing.T) {
	s := newSite(t, directPools+linuxPool+withToken)
	d := s.start()
	assert.Equal(t, "a=b $HOME\n", s.ask(0, "exec", "tools", "-e", "V=a=b", "--", "sh", "-c", `echo "$V $1"`, "sh", "$HOME"))
	assert.Regexp(t, `(?s)^oops\n.*exit code 7`, s.ask(7, "exec", "tools", "--", "sh", "-c", "echo oops; exit 7"))
	assert.Contains(t, s.ask(125, "exec", "tools", "--", "/no/such/program"), "bad_command")
	assert.Contains(t, s.ask(125, "exec", "linux", "--", "true"), "does not have the direct provider")
	for body, want := range map[string]int{`{"argv": []}`: 400, strings.Repeat(" ", 1<<20+1): 413} {
		assert.Equal(t, want, request(d.server.Main, "POST", "/api/pools/tools/commands", body, "Authorization", "Bearer "+apiToken).Code)
	}

	ctx, leave := context.WithCancel(t.Context())
	out, status := begin(ctx, s.to("exec", "tools", "--", "sh", "-c", "echo begun; exec sleep 600")...)
	out.await(t, "begun")
	leave()
	assert.Equal(t, 125, <-status)
	awaitEmpty(t, d, "tools")
}

func TestExecGivesAllOutputOrSaysThatItHasNot(t *testing.T) {
	s := newSite(t, directPools+`
  - {name: small, max: 1, provider: {direct: {}}, backend: {process: {dir: runners, minFreeBytes: 0, maxLogBytes: 4096}}}`+withToken)
	s.start()
	flood := []string{"--", "sh", "-c", "head -c 20000000 /dev/zero"}
	assert.Equal(t, 20_000_000, len(s.ask(0, "exec", append([]string{"tools"}, flood...)...)))
	assert.Contains(t, s.ask(125, "exec", append([]string{"small"}, flood...)...), "the output is incomplete")
}

func TestLeaseLendsARunnerForTheLifeOfACommand(t *testing.T) {
	s := newSite(t, directPools+withToken)
	d := s.start()
	assert.Regexp(t, `^hello from servers-\S+$`, s.ask(0, "lease", "servers", "--key", "state", "--", self(t), "call-lease"))
	s.ask(4, "lease", "servers", "--key", "state", "--", "sh", "-c", "exit 4")

	out, status := begin(t.Context(), s.to("lease", "servers", "--key", "state", "--", "sh", "-c", "echo $RUNNERKIT_NAME; exec sleep 600")...)
	require.NoError(t, d.manager.AbortRunner(out.await(t, `(servers-\S+)\n`)))
	assert.Equal(t, 125, <-status, "the command is stopped when its runner is lost")
	assert.Contains(t, out.String(), "aborted")
	awaitEmpty(t, d, "servers")
}

func TestExecLeavesACommandUnderItsIDForTheNextDaemon(t *testing.T) {
	s := newSite(t, `
  - {name: tools, max: 3, provider: {direct: {maxMemory: 1Gi}}, backend: $HERE}`+withToken)
	first, _ := s.spawnDaemon()
	gate := filepath.Join(s.dir, "gate")
	script := []string{"--", "sh", "-c", `echo begun; touch "$0.seen"; until [ -e "$0" ]; do sleep 0.05; done; echo ended; exit 4`, gate}
	s.ask(0, "exec", append([]string{"tools", "--id", "build/7", "--detach", "--memory", "512Mi"}, script...)...)
	eventually(t, func(t *assert.CollectT) { assert.FileExists(t, gate+".seen") })
	s.killDaemon(first)

	s.start()
	assert.Contains(t, s.ask(125, "exec", append([]string{"tools", "--id", "build/7"}, script...)...), "was submitted before")
	s.writeFile("gate", "")
	assert.Regexp(t, "^begun\nended\n", s.ask(4, "exec", "tools", "--id", "build/7"))
	assert.Contains(t, s.ask(125, "exec", "tools", "--id", "typo"), `there is no command "typo"`)
	assert.Contains(t, s.ask(125, "exec", "tools", "--memory", "2Gi", "--", "true"), "allows up to")

	s.ask(0, "exec", "tools", "--id", "long", "--detach", "--", "sleep", "600")
	s.ask(0, "exec", "tools", "--id", "long", "--cancel")
	_, status := begin(t.Context(), s.to("exec", "tools", "--id", "long")...)
	assert.NotZero(t, <-status)
}
