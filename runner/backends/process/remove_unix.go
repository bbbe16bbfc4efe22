//go:build linux || darwin

package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// removeTree deletes all of tree that it can, and returns the first obstacle. Unlike
// [os.RemoveAll] it enters no mount, and needs three descriptors at any depth. It
// follows no link, and also deletes read-only directories, such as Go's module cache has.
func removeTree(ctx context.Context, tree string) error {
	parent, err := os.Open(filepath.Dir(tree))
	if err != nil {
		return ignoreMissing(err)
	}
	r := remover{dir: parent, levels: []level{{name: parent.Name(), entries: []string{filepath.Base(tree)}}}}
	defer func() { r.dir.Close() }()
	if r.levels[0].info, err = parent.Stat(); err != nil {
		return err
	}
	for ctx.Err() == nil {
		switch current := &r.levels[len(r.levels)-1]; {
		case len(current.entries) > 0:
			name := current.entries[0]
			current.entries = current.entries[1:]
			r.note(name, r.removeOrEnter(name))
		case len(r.levels) == 1:
			return r.obstacle
		default:
			if err := r.leave(); err != nil {
				return fmt.Errorf("remove %s: %w", tree, err)
			}
		}
	}
	return ctx.Err()
}

// remover walks a tree with only its current directory open.
type remover struct {
	dir *os.File
	// levels leads from the tree's parent to dir.
	levels   []level
	obstacle error
}

type level struct {
	name string
	info fs.FileInfo
	// entries are yet to be removed.
	entries []string
}

func (r *remover) removeOrEnter(name string) error {
	at := int(r.dir.Fd())
	unlinkErr := unix.Unlinkat(at, name, 0)
	if unlinkErr == nil {
		return nil
	}
	// The kernel refuses a mount point as busy before it looks inside, even one of the
	// same file system. So a directory that is merely not empty is the runner's own.
	switch err := unix.Unlinkat(at, name, unix.AT_REMOVEDIR); {
	case errors.Is(err, unix.ENOTDIR):
		return unlinkErr
	case !errors.Is(err, fs.ErrExist):
		return err
	}
	dir, info, err := r.open(name)
	if errors.Is(err, fs.ErrPermission) && unix.Fchmodat(at, name, 0o700, 0) == nil {
		dir, info, err = r.open(name)
	}
	if err != nil {
		return err
	}
	// It is entered only if it can be left.
	if err := dir.Chmod(0o700); err != nil && unix.Faccessat(int(dir.Fd()), "..", unix.X_OK, 0) != nil {
		dir.Close()
		return errors.Unwrap(err)
	}
	entries, err := dir.Readdirnames(0)
	if err != nil {
		dir.Close()
		return err
	}
	r.dir.Close()
	r.dir, r.levels = dir, append(r.levels, level{name: name, info: info, entries: entries})
	return nil
}

// leave goes up, and removes the directory that it was in.
func (r *remover) leave() error {
	name := r.levels[len(r.levels)-1].name
	r.levels = r.levels[:len(r.levels)-1]
	parent, info, err := r.open("..")
	if err != nil {
		return err
	}
	r.dir.Close()
	if r.dir = parent; !os.SameFile(info, r.levels[len(r.levels)-1].info) {
		return errors.New("a directory was moved meanwhile")
	}
	r.note(name, unix.Unlinkat(int(parent.Fd()), name, unix.AT_REMOVEDIR))
	return nil
}

func (r *remover) open(name string) (*os.File, fs.FileInfo, error) {
	fd, err := unix.Openat(int(r.dir.Fd()), name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	dir := os.NewFile(uintptr(fd), name)
	info, err := dir.Stat()
	if err != nil {
		dir.Close()
	}
	return dir, info, err
}

func (r *remover) note(name string, err error) {
	if r.obstacle != nil || ignoreMissing(err) == nil {
		return
	}
	var path strings.Builder
	for _, l := range r.levels {
		path.WriteString(l.name + "/")
	}
	if errors.Is(err, unix.EBUSY) {
		err = errMounted
	}
	r.obstacle = fmt.Errorf("%.500q: %w", path.String()+name, err)
}

// checkOwnDirectory returns [errMounted] if something is mounted on dir. It removes
// dir, and returns [fs.ErrNotExist], if that is empty or is no directory.
func checkOwnDirectory(dir string) error {
	switch err := unix.Rmdir(dir); {
	case errors.Is(err, unix.EBUSY):
		return fmt.Errorf("%q: %w", dir, errMounted)
	case errors.Is(err, unix.ENOTDIR):
		return cmp.Or(os.Remove(dir), fs.ErrNotExist)
	case errors.Is(err, fs.ErrExist):
		return nil
	default:
		return cmp.Or(err, fs.ErrNotExist)
	}
}
