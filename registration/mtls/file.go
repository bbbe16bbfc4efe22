package mtls

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/runnerkit/runnerkit/internal/fields"
)

const (
	fileVersion = 1
	maxFileSize = 4 << 20
)

// savedCA is a stored format: a later release must read what this one wrote.
type savedCA struct {
	Version int         `json:"version"`
	Roots   []savedRoot `json:"roots"`
}

type savedRoot struct {
	Certificate string    `json:"certificate"`
	Key         string    `json:"key"`
	RetiredAt   time.Time `json:"retiredAt,omitzero"`
}

// OpenCA returns the CA that is saved at path, making it if there is none. The
// file, and any directory made for it, is private to the user, and is replaced
// atomically at each rotation. A file that cannot be read is never overwritten.
//
// Processes may share the file, and see each other's rotations when they next
// issue; only one of them should rotate.
func OpenCA(path string) (*CA, error) {
	if path == "" {
		return nil, fmt.Errorf("%w: the CA's path is empty: name a file, or use NewCA", fields.ErrInvalid)
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("open the CA: %w", err)
	}
	ca := &CA{path: path}
	if err = ca.reload(); errors.Is(err, fs.ErrNotExist) {
		if err = createFile(path); err == nil {
			err = ca.reload()
		}
	}
	if err != nil {
		return nil, err
	}
	return ca, nil
}

// reload reads a saved CA's file, which another process may have replaced.
func (ca *CA) reload() error {
	if ca.path == "" {
		return nil
	}
	file, err := os.Open(ca.path)
	if err != nil {
		return fmt.Errorf("open the CA: %w", err)
	}
	defer file.Close()
	roots, err := decode(io.LimitReader(file, maxFileSize))
	if err != nil {
		return fmt.Errorf("%w CA in %s: %w", fields.ErrInvalid, ca.path, err)
	}
	ca.roots = roots
	return nil
}

func decode(r io.Reader) ([]root, error) {
	var saved savedCA
	err := json.NewDecoder(r).Decode(&saved)
	if saved.Version > fileVersion {
		return nil, fmt.Errorf("it has format %d, and this release reads %d: upgrade", saved.Version, fileVersion)
	}
	// The decoder's error is left out, since it may quote the key.
	if err != nil || saved.Version != fileVersion || len(saved.Roots) == 0 {
		return nil, errors.New("it is damaged, or is no saved CA: restore it, or remove it to get a new CA")
	}
	roots := make([]root, len(saved.Roots))
	for i, s := range saved.Roots {
		if roots[i], err = parseRoot(s.Certificate, s.Key); err != nil {
			return nil, fmt.Errorf("roots[%d]: %w", i, err)
		}
		roots[i].retiredAt = s.RetiredAt
	}
	return roots, nil
}

func encode(roots []root) ([]byte, error) {
	saved := savedCA{Version: fileVersion}
	for _, r := range roots {
		key, err := encodeKey(r.key)
		if err != nil {
			return nil, err
		}
		saved.Roots = append(saved.Roots, savedRoot{encodeCertificate(r.certificate), key, r.retiredAt.UTC()})
	}
	data, err := json.MarshalIndent(saved, "", "  ")
	return append(data, '\n'), err
}

// createFile saves a new CA, unless another process is first: a link, unlike a
// rename, replaces nothing.
func createFile(path string) error {
	first, err := newRoot()
	if err != nil {
		return err
	}
	if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
		err = save(path, []root{first}, os.Link)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("save the new CA: %w", err)
	}
	return nil
}

func replaceFile(path string, roots []root) error {
	if err := save(path, roots, os.Rename); err != nil {
		return fmt.Errorf("save the rotated CA: %w", err)
	}
	return nil
}

// save writes roots to a private file beside path, and has place put it there whole.
func save(path string, roots []root, place func(from, to string) error) error {
	data, err := encode(roots)
	if err != nil {
		return err
	}
	if len(data) > maxFileSize {
		return fmt.Errorf("%d keys are too many to keep: rotate less often", len(roots))
	}
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(data)
	if err = errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err = place(temp.Name(), path); err != nil {
		return err
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync() // Not every system can sync a directory.
		_ = dir.Close()
	}
	return nil
}
