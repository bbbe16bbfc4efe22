package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/process/internal/supervisor"
)

// cacheDir, in Dir, holds OWNER/VOLUME for each cache volume. No runner can have its name.
const cacheDir = "cache"

// listable is the mode of every directory above a runner's own, since GitHub's
// runner exits unless it can list them all. What they hold keeps its own mode.
const listable = 0o755

// makePrivate makes dir if it is missing, and checks that it can be trusted.
func makePrivate(dir string) error {
	if err := checkPrivate(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeListable(dir); err != nil {
		return err
	}
	return checkPrivate(dir)
}

// makeListable makes dir and its missing parents, whatever the umask.
func makeListable(dir string) error {
	err := os.Mkdir(dir, listable)
	if errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir {
		if err = makeListable(filepath.Dir(dir)); err == nil {
			err = os.Mkdir(dir, listable)
		}
	}
	if err != nil {
		return ignoreExisting(err)
	}
	return os.Chmod(dir, listable)
}

// widen makes dir listable if others can already enter it, as they can one with mode 0711.
func widen(dir string) error {
	info, err := os.Stat(dir)
	if err != nil || widened(info.Mode()) == info.Mode() {
		return err
	}
	return os.Chmod(dir, widened(info.Mode()))
}

func widened(mode fs.FileMode) fs.FileMode { return mode | mode&0o011<<2 }

// checkPrivate refuses a directory in which another user could plant or swap an
// instance. Anyone could have made the default one first.
func checkPrivate(dir string) error {
	const hint = "Give Dir a directory that belongs to the Manager's user, with mode 0755."
	link, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	info, err := os.Stat(dir)
	switch {
	case err != nil:
		return err
	case !info.IsDir():
		return invalid(hint, fmt.Errorf("%s is not a directory", dir))
	case !isTrusted(link) || !isTrusted(info):
		return invalid(hint, fmt.Errorf("%s belongs to another user", dir))
	case info.Mode()&0o002 != 0, info.Mode()&0o020 != 0 && !isOurGroup(info):
		return invalid(hint, fmt.Errorf("other users can write to %s", dir))
	}
	return nil
}

func checkFreeSpace(dir string, floor int64) error {
	free, known, err := freeBytes(dir)
	if err != nil || !known || free >= floor {
		return err
	}
	return &runner.Error{
		Kind: runner.ErrNoCapacity, Cause: runner.CauseDiskFull,
		Hint: "Free disk space, or lower the backend's MinFreeBytes; starts resume when there is room.",
		Err:  fmt.Errorf("%s has %d MiB free, under the floor of %d MiB", dir, free>>20, floor>>20),
	}
}

// buildWorkspace makes the parts of dir that the runner sees.
func (b *Backend) buildWorkspace(ctx context.Context, dir instanceDir, spec runner.Spec, user *supervisor.User) error {
	for _, part := range dir.workspace() {
		if err := os.Mkdir(part, 0o700); err != nil {
			return err
		}
	}
	if err := copyInstall(ctx, b.config.Install, dir.path(workDir), b.stock.take()); err != nil {
		return err
	}
	for _, file := range spec.Files {
		if err := writeFile(dir.path(filesDir), file); err != nil {
			return err
		}
	}
	for _, volume := range spec.Volumes {
		if err := b.placeVolume(dir.path(workDir), spec.Owner, volume, user); err != nil {
			return fmt.Errorf("volume %s: %w", volume.Name, err)
		}
	}
	if user == nil {
		return nil
	}
	for _, part := range dir.workspace() {
		if err := handOver(part, user); err != nil {
			return err
		}
	}
	if err := widen(b.config.Dir); err != nil {
		return err
	}
	// Only now, or another runner of that user could steer the steps above with links.
	return os.Chmod(string(dir), listable)
}

func (d instanceDir) workspace() []string {
	return []string{d.path(workDir), d.path(filesDir), d.path(tempDir)}
}

func (d instanceDir) clearWorkspace(ctx context.Context) error {
	err := os.Chmod(string(d), 0o700)
	for _, part := range d.workspace() {
		err = cmp.Or(err, removeTree(ctx, part))
	}
	return err
}

func writeFile(dir string, file runner.File) error {
	path, mode := filepath.Join(dir, file.Path), fs.FileMode(0o600)
	if file.Executable {
		mode = 0o700
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, file.Data(), mode)
}

// placeVolume puts a volume in work, over whatever the install has there.
func (b *Backend) placeVolume(work string, owner runner.Owner, volume runner.Volume, user *supervisor.User) error {
	if volume.Path == "" {
		return nil
	}
	root, err := os.OpenRoot(work) // The install's links may lead out of work.
	if err != nil {
		return err
	}
	defer root.Close()
	path := filepath.Clean(volume.Path)
	if err := errors.Join(root.MkdirAll(filepath.Dir(path), 0o755), root.RemoveAll(path)); err != nil {
		return err
	}
	if !volume.Cache {
		return root.Mkdir(path, 0o755)
	}
	cache := filepath.Join(b.config.Dir, cacheDir, owner.ID(), volume.Name)
	if err := makeListable(filepath.Dir(cache)); err != nil {
		return err
	}
	if err := ignoreExisting(os.Mkdir(cache, 0o700)); err != nil {
		return err
	}
	if user != nil {
		if err := os.Lchown(cache, int(user.UID), int(user.GID)); err != nil {
			return err
		}
	}
	return root.Symlink(cache, path)
}

func handOver(tree string, user *supervisor.User) error {
	return filepath.WalkDir(tree, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, int(user.UID), int(user.GID))
	})
}
