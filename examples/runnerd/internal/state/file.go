package state

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// InDir returns the Store of the named Manager in a directory.
func InDir(dir, manager string) *Store {
	return &Store{medium: file(filepath.Join(dir, objectName(manager)+".json"))}
}

// Prepare makes dir if need be, and checks that it can be written.
func Prepare(dir string) error {
	probe, err := createIn(dir)
	if err != nil {
		return err
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

func createIn(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return os.CreateTemp(dir, ".state-*")
}

// file is a path.
type file string

func (f file) String() string { return string(f) }

func (f file) read(context.Context) ([]byte, error) {
	data, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

func (f file) write(_ context.Context, data []byte) error {
	next, err := createIn(filepath.Dir(string(f)))
	if err != nil {
		return err
	}
	defer os.Remove(next.Name())
	_, err = next.Write(data)
	if err := errors.Join(err, next.Sync(), next.Close()); err != nil {
		return err
	}
	return os.Rename(next.Name(), string(f))
}
