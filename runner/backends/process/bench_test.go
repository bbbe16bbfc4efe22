//go:build linux || darwin

package process

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process/internal/supervisor"
)

const burst, rounds = 200, 10

// BenchmarkBurst starts 200 runners at once, and as its floor the same command
// 200 times with only a directory and a supervisor each. The two take turns, so
// that a noisy host slows both alike.
func BenchmarkBurst(b *testing.B) {
	sleep, err := exec.LookPath("sleep")
	require.NoError(b, err)
	command := []string{sleep, "900"}
	var bare, backend time.Duration
	for b.Loop() {
		for range rounds {
			bare += bareBurst(b, command)
			backend += backendBurst(b, command)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(bare.Seconds()*1000/float64(b.N*rounds), "floor-ms")
	b.ReportMetric(backend.Seconds()*1000/float64(b.N*rounds), "ms")
	b.ReportMetric(float64(backend)/float64(bare), "ratio")
}

func allAtOnce(b *testing.B, do func(i int) error) time.Duration {
	var group errgroup.Group
	began := time.Now()
	for i := range burst {
		group.Go(func() error { return do(i) })
	}
	require.NoError(b, group.Wait())
	return time.Since(began)
}

func backendBurst(b *testing.B, command []string) time.Duration {
	backend, err := New(Config{Dir: filepath.Join(b.TempDir(), "runners")})
	require.NoError(b, err)
	owner, refs := runner.Owner{Manager: "bench", Pool: "burst"}, make([]runner.Ref, burst)
	defer allAtOnce(b, func(i int) error { return backend.Remove(b.Context(), refs[i]) })
	return allAtOnce(b, func(i int) error {
		refs[i] = runner.Ref{Owner: owner, Name: owner.NewName()}
		_, err := backend.Start(b.Context(), runner.Spec{Ref: refs[i], Template: runner.Template{Command: command}})
		return err
	})
}

func bareBurst(b *testing.B, command []string) time.Duration {
	root, ends := b.TempDir(), make([]func() error, burst)
	defer allAtOnce(b, func(i int) error {
		if ends[i] == nil {
			return nil
		}
		return ends[i]()
	})
	return allAtOnce(b, func(i int) (err error) {
		ends[i], err = bareStart(filepath.Join(root, strconv.Itoa(i)), command)
		return err
	})
}

// bareStart keeps no record, and lets one socket serve for all of the supervisor's descriptors.
func bareStart(dir string, command []string) (end func() error, err error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	child, err := startSelf([]string{supervisor.Name}, &os.ProcAttr{
		Dir: dir, Env: []string{"GOMAXPROCS=1"}, Files: []*os.File{theirs, theirs, theirs, theirs, theirs},
	})
	theirs.Close()
	if err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	launch := supervisor.Launch{Path: []byte(command[0]), Args: asBytes(command), MaxLogBytes: defaultLogBytes}
	if err = json.NewEncoder(ours).Encode(launch); err == nil {
		_, err = ours.Read(make([]byte, 1))
	}
	return func() error {
		defer ours.Close()
		_, _ = ours.Write([]byte{byte(supervisor.Kill)})
		_, err := child.Wait()
		return errors.Join(err, os.RemoveAll(dir))
	}, err
}
