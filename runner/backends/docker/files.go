package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/client"
)

// ownDir holds the files with a relative path, and secretsFile.
const ownDir = "/runnerkit"

// entry is a file or, with no content, a directory to put in a container.
type entry struct {
	path    string
	mode    int64
	content []byte
	dir     bool
}

func (s *step) secretFiles() (texts []string) {
	for _, file := range s.Files {
		if !file.Secret.IsZero() {
			texts = append(texts, file.Secret.Reveal())
		}
	}
	return texts
}

// entries opens the container's files and volumes to whichever user it runs as,
// since only its image knows that user's ID.
func (s *step) entries() ([]entry, error) {
	var entries []entry
	for _, m := range s.Mounts {
		entries = append(entries, entry{path: path.Clean(m.Path), mode: 0o777, dir: true})
	}
	for _, file := range s.Files {
		mode := int64(0o644)
		if file.Executable {
			mode = 0o755
		}
		entries = append(entries, entry{path: path.Clean(file.Path), mode: mode, content: file.Data()})
	}
	secrets := s.secretFiles()
	if len(secrets) == 0 {
		return entries, nil
	}
	content, err := json.Marshal(secrets)
	return append(entries, entry{path: secretsFile, mode: 0o400, content: content}), err
}

// destination returns the directory in which an entry is unpacked: the root or,
// if that is read-only, the volume that holds the entry.
func (s *step) destination(e entry) string {
	best := "/"
	if s.request.HostConfig.ReadonlyRootfs {
		for _, m := range s.request.HostConfig.Mounts {
			if strings.HasPrefix(e.path+"/", m.Target+"/") && len(m.Target) > len(best) {
				best = m.Target
			}
		}
	}
	return best
}

// furnish writes the files of a created container.
func (e *engine) furnish(ctx context.Context, s *step) error {
	entries, err := s.entries()
	if err != nil {
		return invalid(err)
	}
	if err := e.write(ctx, s, entries); err != nil {
		return err
	}
	return e.openParents(ctx, s, entries)
}

// write takes one call, or none; with a read-only root, one for each volume.
func (e *engine) write(ctx context.Context, s *step, entries []entry) error {
	batches := map[string][]entry{}
	for _, item := range entries {
		dir := s.destination(item)
		batches[dir] = append(batches[dir], item)
	}
	for _, dir := range slices.Sorted(maps.Keys(batches)) {
		archive, err := pack(dir, batches[dir])
		if err != nil {
			return invalid(err)
		}
		if _, err := e.CopyToContainer(ctx, s.id, client.CopyToContainerOptions{DestinationPath: dir, Content: archive}); err != nil {
			return explain("write the files of the container "+s.Name, err)
		}
	}
	return nil
}

// pack names no parent directory, so that those in the image keep their owners and modes.
func pack(dir string, entries []entry) (*bytes.Buffer, error) {
	archive := new(bytes.Buffer)
	w := tar.NewWriter(archive)
	for _, e := range entries {
		header := tar.Header{
			Name: strings.TrimPrefix(strings.TrimPrefix(e.path, dir), "/"),
			Mode: e.mode, Size: int64(len(e.content)), ModTime: time.Now(),
		}
		if e.dir {
			header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
		}
		if err := w.WriteHeader(&header); err != nil {
			return nil, err
		}
		if _, err := w.Write(e.content); err != nil {
			return nil, err
		}
	}
	return archive, w.Close()
}
