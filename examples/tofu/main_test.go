//go:build linux || darwin

package main

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
)

const asProgram = "TOFU_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" || slices.Contains(os.Args, serveFlag) {
		main()
		return
	}
	os.Exit(m.Run())
}

// configure returns a directory with the given configuration, if OpenTofu may be run.
func configure(t *testing.T, configuration string) (context.Context, string) {
	t.Helper()
	if os.Getenv("RUNNERKIT_TEST_TOFU") != "1" {
		t.Skip("needs tofu on the PATH: set RUNNERKIT_TEST_TOFU=1")
	}
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.tf"), []byte(configuration), 0o600))
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	return ctx, dir
}

type state struct {
	Lineage   string
	Outputs   map[string]struct{ Value string }
	Resources []struct{ Type, Name string }
}

func readState(t *testing.T, dir string) state {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, stateFile))
	require.NoError(t, err)
	var s state
	require.NoError(t, json.Unmarshal(data, &s))
	return s
}

func TestAppliesAndKeepsTheStateForTheNextRunner(t *testing.T) {
	hello, err := os.ReadFile("hello/main.tf")
	require.NoError(t, err)
	ctx, dir := configure(t, string(hello))
	var first, second strings.Builder
	require.NoError(t, run(ctx, dir, &first), first.String())
	assert.Contains(t, first.String(), "Plan: 1 to add")
	applied := readState(t, dir)
	assert.Equal(t, "hello from a leased runner", applied.Outputs["greeting"].Value)
	assert.Equal(t, []struct{ Type, Name string }{{"terraform_data", "greeting"}}, applied.Resources)

	require.NoError(t, run(ctx, dir, &second), second.String())
	assert.Contains(t, second.String(), "No changes.")
	assert.Equal(t, applied, readState(t, dir))
}

func TestBadConfigurationFailsInOpenTofusWords(t *testing.T) {
	ctx, dir := configure(t, `output "x" { value = var.missing }`)
	var output strings.Builder
	require.ErrorContains(t, run(ctx, dir, &output), "tofu plan")
	assert.Contains(t, output.String(), "undeclared input variable")
}

// Ctrl-C reaches a whole pipeline, so the reader of the output dies with it.
func TestCtrlCInAPipelineStillRecordsWhatTheApplyMade(t *testing.T) {
	ctx, dir := configure(t, `
resource "terraform_data" "quick" {}
resource "terraform_data" "slow" {
  depends_on = [terraform_data.quick]
  provisioner "local-exec" { command = "exec sleep 600" }
}`)
	program, err := os.Executable()
	require.NoError(t, err)
	temp := t.TempDir()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, dir)
	cmd.Env, cmd.Stderr = append(os.Environ(), asProgram+"=1", "TMPDIR="+temp), &stderr
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if strings.Contains(lines.Text(), "(local-exec): Executing") {
			break
		}
	}
	require.NoError(t, stdout.Close())
	require.NoError(t, cmd.Process.Signal(os.Interrupt))

	require.EqualError(t, cmd.Wait(), "exit status 1")
	assert.Contains(t, stderr.String(), "tofu apply")
	assert.Contains(t, readState(t, dir).Resources, struct{ Type, Name string }{"terraform_data", "quick"})
	left, err := os.ReadDir(temp)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestMissingOpenTofuIsExplained(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	var diagnosis *runner.Diagnosis
	require.ErrorAs(t, run(t.Context(), t.TempDir(), new(bytes.Buffer)), &diagnosis)
	assert.Contains(t, strings.Join(diagnosis.LogTail, "\n"), "install OpenTofu")
}

func TestUnpackStaysInItsDirectory(t *testing.T) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	require.NoError(t, w.WriteHeader(&tar.Header{Name: "../outside"}))
	require.NoError(t, w.Close())
	parent := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(parent, "job"), 0o700))
	assert.Error(t, unpack(&archive, filepath.Join(parent, "job")))
	assert.NoFileExists(t, filepath.Join(parent, "outside"))
}
