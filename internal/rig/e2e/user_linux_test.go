package e2e

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/stretchr/testify/require"
)

const nobody = 65534

// dropRoot has cmd, a Manager on the process backend, run as a user that is not root.
// It gives that user the bed's directory, and the others named.
func (b *bed) dropRoot(cmd *exec.Cmd, dirs ...string) {
	if b.Kind != onProcess || b.sharesRunners || os.Geteuid() != 0 {
		return
	}
	for _, dir := range append(dirs, b.Dir) {
		require.NoError(b.t, os.Chmod(filepath.Dir(dir), 0o755))
		require.NoError(b.t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			if err = cmp.Or(err, os.Lchown(path, nobody, nobody)); errors.Is(err, fs.ErrNotExist) {
				return nil // A runner of an earlier Manager is at work.
			}
			return err
		}))
	}
	if self, _ := os.Executable(); cmd.Path == self {
		cmd.Path = "/proc/self/exe" // Its directory is private.
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.Dir, cmd.Env = b.Dir, append(cmd.Env, "HOME="+b.Dir, "XDG_STATE_HOME="+filepath.Join(b.Dir, "state"))
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
}
