package process

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process/internal/supervisor"
)

// withAccess calls use, and calls it again with the modes restored if it was denied.
// A job that has the Manager's user can change them, with a chmod -R that goes too far.
func (d instanceDir) withAccess(use func() error) error {
	err := use()
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	grantOwner(filepath.Dir(string(d)))
	grantOwner(string(d))
	entries, _ := os.ReadDir(string(d))
	for _, entry := range entries {
		if !entry.IsDir() {
			grantOwner(d.path(entry.Name()))
		}
	}
	return use()
}

// grantOwner gives back to its owner the use of a directory or a file, but not of a link's target.
func grantOwner(path string) {
	info, err := os.Lstat(path)
	if err != nil || info.Mode()&fs.ModeSymlink != 0 {
		return
	}
	mode := info.Mode() | 0o600
	if info.IsDir() {
		mode |= 0o100
	}
	if mode != info.Mode() {
		_ = os.Chmod(path, mode)
	}
}

// isDamage reports whether err comes of what is in one instance's directory, and not of the host's state.
func isDamage(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EISDIR) || errors.Is(err, syscall.ENOTDIR) ||
		errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.ENXIO)
}

// observe returns the instance as it is now, or [fs.ErrNotExist]. One whose records
// cannot be read has a problem, and has ended unless its supervisor is seen to live.
func (d instanceDir) observe() (instance runner.Instance, err error) {
	err = d.withAccess(func() (err error) {
		instance, err = d.read()
		return err
	})
	if !isDamage(err) {
		return instance, err
	}
	info, statErr := os.Lstat(string(d))
	if statErr != nil {
		return runner.Instance{}, statErr
	}
	r, _ := d.readRecord()
	instance = runner.Instance{
		Name: info.Name(), Phase: runner.PhaseEnded, Labels: r.Labels, CreatedAt: r.createdAt(info), StoppedAt: d.stoppedAt(),
		Problem: &runner.Diagnosis{
			Cause: runner.CauseVanished, Message: "the runner's records cannot be read", Detail: err.Error(),
			Hint: "Find the job that changed what lies above its working directory. With the backend's User set, none can.",
		},
	}
	if alive, _ := hasWriter(d.path(supervisor.AliveFile)); alive {
		instance.Phase, instance.StartedAt, instance.Address = runner.PhaseRunning, instance.CreatedAt, r.Address
	}
	return instance, nil
}
