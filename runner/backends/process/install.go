package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

const hintInstall = "Give Install a directory that holds only files, directories and symbolic links."

// copyInstall fills work with a copy of the install, and uses up what ahead has of it.
func copyInstall(ctx context.Context, install, work string, ahead advanceCopy) error {
	defer ahead.discard()
	if install == "" {
		return nil
	}
	err := fs.WalkDir(os.DirFS(install), ".", func(name string, entry fs.DirEntry, err error) error {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		from, to := filepath.Join(install, name), filepath.Join(work, name)
		switch entry.Type() {
		case fs.ModeDir:
			return os.MkdirAll(to, 0o777)
		case fs.ModeSymlink:
			target, err := os.Readlink(from)
			if err != nil {
				return err
			}
			return os.Symlink(target, to)
		case 0:
			if ahead.place(from, to) {
				return nil
			}
			return copyFile(from, to)
		default:
			return &fs.PathError{Op: "copy", Path: name, Err: fs.ErrInvalid}
		}
	})
	if err != nil {
		err = fmt.Errorf("copy the install %s: %w", install, err)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrInvalid) {
		return invalid(hintInstall, err)
	}
	return err
}

func copyFile(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, copyMode(info))
	if err != nil {
		return err
	}
	return errors.Join(copyInto(file, from), file.Close())
}

// copyMode keeps the right to execute, and leaves the rest to the umask.
func copyMode(source fs.FileInfo) fs.FileMode { return 0o666 | source.Mode().Perm() }

// copyInto shares the blocks of the two files where their file system can, as XFS and Btrfs do.
func copyInto(file *os.File, from string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	_, err = io.Copy(file, source)
	return err
}
