package docker

import (
	"context"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

// imageDirs remembers which directories each image lacks, since asking the engine takes a walk of all its files.
type imageDirs struct {
	mu sync.Mutex
	// lacks is by the image's ID, and then by path.
	lacks map[string]map[string]bool
}

// maxImages bounds the images that are remembered, as their tags move.
const maxImages = 64

// openParents opens to the container's user the directories that the engine has made, as root,
// above its volumes and files. A volume at ~/.cache/go must not lock the runner out of ~/.cache.
func (e *engine) openParents(ctx context.Context, s *step, entries []entry) error {
	var made, inImage []string
	for _, dir := range parentsOf(entries) {
		if s.inVolume(dir) {
			made = append(made, dir)
		} else if !s.request.HostConfig.ReadonlyRootfs {
			inImage = append(inImage, dir)
		}
	}
	missing, err := e.missingFromImage(ctx, s, inImage)
	if err != nil {
		return explain("list the new directories of the container "+s.Name, err)
	}
	entries = nil
	for _, dir := range append(made, missing...) {
		entries = append(entries, entry{path: dir, mode: 0o777, dir: true})
	}
	return e.write(ctx, s, entries)
}

// parentsOf returns the directories above entries, but for the root and the backend's own.
func parentsOf(entries []entry) (dirs []string) {
	for _, e := range entries {
		for dir := path.Dir(e.path); dir != "/" && !strings.HasPrefix(e.path, ownDir+"/"); dir = path.Dir(dir) {
			dirs = append(dirs, dir)
		}
	}
	slices.Sort(dirs)
	return slices.DeleteFunc(slices.Compact(dirs), func(dir string) bool {
		return slices.ContainsFunc(entries, func(e entry) bool { return e.path == dir })
	})
}

func (s *step) inVolume(dir string) bool {
	for _, m := range s.Mounts {
		if strings.HasPrefix(dir, path.Clean(m.Path)+"/") {
			return true
		}
	}
	return false
}

// missingFromImage returns those of dirs that the container has, and its image has not.
func (e *engine) missingFromImage(ctx context.Context, s *step, dirs []string) ([]string, error) {
	if missing, known := e.dirs.lookUp(s.imageID, dirs); known {
		return missing, nil
	}
	diff, err := e.ContainerDiff(ctx, s.id, client.ContainerDiffOptions{})
	if err != nil {
		return nil, err
	}
	missing := slices.DeleteFunc(slices.Clone(dirs), func(dir string) bool {
		return !slices.Contains(diff.Changes, container.FilesystemChange{Kind: container.ChangeAdd, Path: dir})
	})
	e.dirs.record(s.imageID, dirs, missing)
	return missing, nil
}

func (d *imageDirs) lookUp(image string, dirs []string) (missing []string, known bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, dir := range dirs {
		if lacks, known := d.lacks[image][dir]; !known {
			return nil, false
		} else if lacks {
			missing = append(missing, dir)
		}
	}
	return missing, true
}

func (d *imageDirs) record(image string, dirs, missing []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.lacks) >= maxImages {
		clear(d.lacks)
	}
	for _, dir := range dirs {
		d.lacks = with(d.lacks, image, with(d.lacks[image], dir, slices.Contains(missing, dir)))
	}
}
