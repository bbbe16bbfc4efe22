package docker

import (
	"context"
	"path"
	"slices"

	"github.com/moby/moby/client"
)

// followLinks moves the volumes and files of s to where the links in its image lead, and
// reports whether there are any. The engine unpacks nothing over a link, or through one that dangles.
func (e *engine) followLinks(ctx context.Context, s *step) bool {
	links := linkResolver{engine: e, container: s.id, known: map[string]string{}}
	s.Mounts, s.Files = slices.Clone(s.Mounts), slices.Clone(s.Files)
	for i, m := range s.Mounts {
		s.Mounts[i].Path = links.resolve(ctx, path.Clean(m.Path))
	}
	for i, file := range s.Files {
		s.Files[i].Path = links.resolve(ctx, path.Clean(file.Path))
	}
	for i, m := range s.request.HostConfig.Mounts {
		s.request.HostConfig.Mounts[i].Target = links.resolve(ctx, m.Target)
	}
	return links.found
}

// linkResolver follows the symbolic links in a container.
type linkResolver struct {
	engine    *engine
	container string
	known     map[string]string
	// found says that there was a link.
	found bool
}

// resolve returns where the absolute path name leads. What does not exist stays as it is.
func (r *linkResolver) resolve(ctx context.Context, name string) string {
	if name == "/" || name == "." {
		return name
	}
	if target, ok := r.known[name]; ok {
		return target
	}
	target := path.Join(r.resolve(ctx, path.Dir(name)), path.Base(name))
	result, err := r.engine.ContainerStatPath(ctx, r.container, client.ContainerStatPathOptions{Path: target})
	if err == nil && result.Stat.LinkTarget != "" {
		// The engine gives the end of the whole chain, as an absolute path.
		target, r.found = result.Stat.LinkTarget, true
	}
	r.known[name] = target
	return target
}
