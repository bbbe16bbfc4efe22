package runnertest

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
)

// untidyScript leaves what real jobs do: a deep tree, closed directories, odd names, a link out and a process.
const untidyScript = `set -e
cd "$1"
mkdir -p "$2" closed/inner 'new
line'
ln -s / root
echo data >closed/inner/file
chmod 0 closed/inner closed
sleep 900 >/dev/null 2>&1 &`

func (t *backendTrial) untidyJob() {
	if t.suite.VolumePath == "" {
		t.Skip("BackendSuite.VolumePath is empty")
	}
	spec := t.spec(t.owner, probeDie)
	spec.Template = spec.Merge(runner.Template{
		Command: []string{"/bin/sh", "-c", untidyScript, "untidy", t.suite.VolumePath, strings.Repeat("d/", 1200)},
		Volumes: []runner.Volume{{Name: "work", Path: t.suite.VolumePath}},
	})
	t.start(t.first, spec)
	ended := t.reach(spec.Ref, runner.PhaseEnded)
	output, _ := t.log(t.first, spec.Ref, runner.LogOptions{})
	require.Equal(t, &runner.Exit{}, ended.Exit, "the runner's user must be able to work in its volume; its log is %q", output)
	t.listed(t.second, t.owner, spec.Name)
	t.remove(t.second, spec.Ref)
}

func (t *backendTrial) largeOutput() {
	logs := t.first.Describe().Logs
	if !t.suite.LargeOutput || logs == nil {
		t.Skip("BackendSuite.LargeOutput is false, or the backend has no Logs")
	}
	const lines, width = 4000, 1000
	spec := t.spec(t.owner, probeDie)
	spec.Command = []string{"/bin/sh", "-c", `n=0; while [ $n -lt 4000 ]; do echo "$0"; n=$((n + 1)); done`, strings.Repeat("x", width-1)}
	t.start(t.first, spec)
	stream, err := logs.Log(t.ctx(), spec.Ref, runner.LogOptions{Follow: true, Whole: true})
	require.NoError(t, err, "Log with Follow")
	defer stream.Close()
	t.reach(spec.Ref, runner.PhaseEnded)
	if n, err := io.Copy(io.Discard, stream); !errors.Is(err, runner.ErrOutputDropped) {
		require.NoError(t, err, "reading the log")
		assert.EqualValues(t, lines*width, n, "a reader that falls behind gets all output, or ErrOutputDropped")
	}
}

func (t *backendTrial) unreachable() {
	if t.suite.Unreachable == nil {
		t.Skip("BackendSuite.Unreachable is nil")
	}
	backend, ref := t.suite.Unreachable(t.T), runner.Ref{Owner: t.owner, Name: t.owner.NewName()}
	for name, call := range map[string]func(context.Context) error{
		"List":   func(ctx context.Context) error { _, err := backend.List(ctx, t.owner); return err },
		"Lookup": func(ctx context.Context) error { _, err := backend.Lookup(ctx, ref); return err },
		"Remove": func(ctx context.Context) error { return backend.Remove(ctx, ref) },
	} {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		t.returns(name, func() {
			err := call(ctx)
			assert.True(t, err != nil && !isNotFound(err), "%s must not take an engine that is away for an empty one, but gives %v", name, err)
		})
		cancel()
	}
}

func (t *backendTrial) recordsFailure() {
	recorder := t.first.Describe().Recorder
	if recorder == nil {
		t.Skip("the backend has no Recorder")
	}
	ref := runner.Ref{Owner: t.owner, Name: t.owner.NewName()}
	why := runner.Diagnosis{Cause: runner.CauseQuota, Message: strings.Repeat(awkwardText, 100)}
	assert.NoError(t, recorder.RecordFailure(t.ctx(), ref, why), "RecordFailure, for an instance that was never made")
	t.listed(t.first, t.owner)
}
