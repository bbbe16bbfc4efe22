package docker

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/containers"
)

// maxInspections is how many containers one list or one watch inspects at a time.
const maxInspections = 8

// listed is an instance as the last List found it. While the states and names of
// its containers stay the same, so does it, and a List need not inspect it.
type listed struct {
	fingerprint string
	instance    runner.Instance
}

func (g group) fingerprint() string {
	var parts []string
	for _, p := range g.parts {
		parts = append(parts, fmt.Sprint(p.ID, p.name, p.State))
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}

// List implements [runner.Backend]. It takes two calls, and one more for each
// instance that has changed or does not run.
func (b *Backend) List(ctx context.Context, owner runner.Owner) ([]runner.Instance, error) {
	return call(ctx, b, func(ctx context.Context, e *engine) ([]runner.Instance, error) { return b.list(ctx, e, owner) })
}

func (b *Backend) list(ctx context.Context, e *engine, owner runner.Owner) ([]runner.Instance, error) {
	all := runner.Ref{Owner: owner}
	pending := b.pending(all)
	volumes, err := e.volumes(ctx, all)
	if err != nil {
		return nil, err
	}
	groups, err := e.groups(ctx, all)
	if err != nil {
		return nil, err
	}
	maps.Copy(pending, b.pending(all))
	seen, err := b.observeAll(ctx, e, owner, groups)
	if err != nil {
		return nil, err
	}
	instances := map[string]runner.Instance{}
	for name, own := range volumes {
		instances[name] = runner.Instance{Name: name, Phase: runner.PhaseGone, Labels: own[0].labels}
	}
	for name, l := range seen {
		instances[name] = l.instance
	}
	for name, instance := range pending {
		if found, ok := instances[name]; !ok || found.Phase == runner.PhaseGone {
			instances[name] = instance
		}
	}
	return slices.SortedFunc(maps.Values(instances), func(a, b runner.Instance) int { return strings.Compare(a.Name, b.Name) }), nil
}

func (b *Backend) observeAll(ctx context.Context, e *engine, owner runner.Owner, groups map[string]group) (map[string]listed, error) {
	b.mu.Lock()
	last := b.lastList[owner]
	b.mu.Unlock()
	results := make([]listed, len(groups))
	inspections, ctx := errgroup.WithContext(ctx)
	inspections.SetLimit(maxInspections)
	for i, g := range slices.Collect(maps.Values(groups)) {
		results[i].fingerprint = g.fingerprint()
		if before := last[g.ref.Name]; before.fingerprint == results[i].fingerprint && before.instance.Phase == runner.PhaseRunning {
			results[i] = before
			continue
		}
		inspections.Go(func() (err error) {
			results[i].instance, err = b.observe(ctx, e, g)
			return err
		})
	}
	if err := inspections.Wait(); err != nil {
		return nil, err
	}
	seen := make(map[string]listed, len(results))
	for _, l := range results {
		seen[l.instance.Name] = l
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.lastList[owner] = seen; len(seen) == 0 {
		delete(b.lastList, owner)
	}
	return seen, nil
}

// Lookup implements [runner.Backend]. For a running instance it samples the
// memory used, which the engine can take a second over.
func (b *Backend) Lookup(ctx context.Context, ref runner.Ref) (runner.Instance, error) {
	return call(ctx, b, func(ctx context.Context, e *engine) (runner.Instance, error) { return b.lookup(ctx, e, ref) })
}

func (b *Backend) lookup(ctx context.Context, e *engine, ref runner.Ref) (runner.Instance, error) {
	instance, g, err := b.look(ctx, e, ref)
	switch {
	case err != nil:
		return runner.Instance{}, err
	case instance.Phase == runner.PhaseRunning:
		instance.Facts.MemoryPeak = e.memoryPeak(ctx, g.main().ID)
	case instance.Phase == runner.PhaseGone && len(g.parts) == 0:
		volumes, err := e.volumes(ctx, ref)
		if err != nil {
			return runner.Instance{}, err
		}
		if len(volumes[ref.Name]) == 0 {
			return runner.Instance{}, notFound(ref)
		}
		instance.Labels = volumes[ref.Name][0].labels
	}
	return instance, nil
}

// look returns the instance as its containers and any start under way show it.
func (b *Backend) look(ctx context.Context, e *engine, ref runner.Ref) (runner.Instance, group, error) {
	pending := b.pending(ref)
	g, err := e.group(ctx, ref)
	if err != nil {
		return runner.Instance{}, g, err
	}
	maps.Copy(pending, b.pending(ref))
	instance, err := b.observe(ctx, e, g)
	if starting, ok := pending[ref.Name]; ok && instance.Phase == runner.PhaseGone {
		instance = starting
	}
	return instance, g, err
}

// observe turns containers into an instance, which is gone if the runner's own
// is missing or was never started. It ends the sidecars of a runner that has
// ended, since the engine has no way to tie their lives together.
func (b *Backend) observe(ctx context.Context, e *engine, g group) (runner.Instance, error) {
	instance := runner.Instance{Name: g.ref.Name, Phase: runner.PhaseGone}
	if len(g.parts) > 0 {
		instance.Labels, instance.CreatedAt = g.parts[0].record.Labels, time.Unix(g.parts[0].Created, 0)
	}
	if g.main() == nil {
		return instance, nil
	}
	c, err := e.inspect(ctx, g.main().ID)
	if errdefs.IsNotFound(err) || err == nil && c.going() {
		return instance, nil
	}
	if err != nil {
		return runner.Instance{}, explain("inspect the container "+g.ref.Name, err)
	}
	instance.CreatedAt, instance.StartedAt, instance.StoppedAt = parseTime(c.Created), parseTime(c.State.StartedAt), stoppedAt(c.Name)
	instance.Facts = e.factsOf(c)
	if killed, known := b.memoryKill(c.ID); killed || known && c.State.Running && !c.State.OOMKilled {
		instance.Facts.OOMKilled = &killed
	}
	switch {
	case c.State.Running:
		instance.Phase, instance.Address = runner.PhaseRunning, b.address(g, c.Port)
		instance.Problem = e.sidecarProblem(ctx, g, time.Time{})
	case !instance.StartedAt.IsZero():
		instance.Phase, instance.EndedAt = runner.PhaseEnded, parseTime(c.State.FinishedAt)
		instance.Exit = &runner.Exit{Code: c.State.ExitCode}
		e.diagnose(ctx, g, c, &instance)
	case !instance.StoppedAt.IsZero():
		instance.Phase, instance.EndedAt = runner.PhaseEnded, instance.StoppedAt
	}
	if instance.Phase == runner.PhaseEnded {
		e.endHelpers(ctx, g)
	}
	return instance, nil
}

func parseTime(text string) time.Time {
	parsed, _ := time.Parse(time.RFC3339Nano, text)
	if parsed.IsZero() {
		return time.Time{}
	}
	return parsed
}

func (b *Backend) address(g group, port int) string {
	for _, p := range g.parts {
		for _, published := range p.Ports {
			if port != 0 && int(published.PrivatePort) == port && published.PublicPort != 0 && published.Type == "tcp" {
				return net.JoinHostPort(b.config.hostOf(published.IP), strconv.Itoa(int(published.PublicPort)))
			}
		}
	}
	return ""
}

// endHelpers ignores a failure: the next look tries again, and Remove is the last resort.
func (e *engine) endHelpers(ctx context.Context, g group) {
	for _, p := range g.parts {
		if p.Role != containers.RoleRunner && p.State == container.StateRunning {
			_, _ = e.ContainerKill(ctx, p.ID, client.ContainerKillOptions{Signal: "SIGKILL"})
		}
	}
}
