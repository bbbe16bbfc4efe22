package docker

import (
	"archive/tar"
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	// tailLines and tailLineBytes are the bounds of [runner.Diagnosis.LogTail].
	tailLines     = 50
	tailLineBytes = 1000
	// maxSecretsBytes bounds the reading of a file that a job running as root can replace.
	maxSecretsBytes = 16 << 20
)

// Log implements [runner.LogReader].
func (b abilities) Log(ctx context.Context, ref runner.Ref, opts runner.LogOptions) (io.ReadCloser, error) {
	if opts.Follow {
		// The engine follows only a container that has started.
		if err := b.started(ctx, ref); err != nil {
			return nil, err
		}
	}
	e, err := b.dialer.engine(ctx)
	if err != nil {
		return nil, err
	}
	g, err := e.group(ctx, ref)
	if err != nil {
		return nil, err
	}
	if g.main() == nil {
		return nil, notFound(ref)
	}
	stream, err := e.groupLog(ctx, g, opts)
	if errdefs.IsNotFound(err) || errdefs.IsConflict(err) { // A conflict means that it is being removed.
		return nil, notFound(ref)
	}
	return stream, explain("read the container's log", err)
}

func (b *Backend) started(ctx context.Context, ref runner.Ref) error {
	b.mu.Lock()
	s := b.starts[ref]
	b.mu.Unlock()
	if s == nil {
		return nil
	}
	return s.wait(ctx)
}

func (e *engine) groupLog(ctx context.Context, g group, opts runner.LogOptions) (io.ReadCloser, error) {
	var others []string
	for _, p := range g.parts {
		if p.ID == g.main().ID || len(p.Secrets) == 0 {
			continue
		}
		c, err := e.inspect(ctx, p.ID)
		if unlessGone(err) != nil {
			return nil, err
		}
		if err == nil {
			others = append(others, c.secretVariables()...)
		}
	}
	c, err := e.inspect(ctx, g.main().ID)
	if err != nil {
		return nil, err
	}
	log, err := e.log(ctx, c, opts, others...)
	if err != nil || !opts.Whole {
		return log, err
	}
	return e.checkRotation(ctx, c, log)
}

// log returns both streams of c as one, without its secrets or the others given.
func (e *engine) log(ctx context.Context, c *inspected, opts runner.LogOptions, others ...string) (io.ReadCloser, error) {
	if parseTime(c.State.StartedAt).IsZero() {
		return io.NopCloser(strings.NewReader("")), nil
	}
	files, err := e.secretFiles(ctx, c)
	if err != nil {
		return nil, err
	}
	options := client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Follow: opts.Follow}
	if opts.Tail > 0 {
		options.Tail = strconv.Itoa(opts.Tail)
	}
	frames, err := e.ContainerLogs(ctx, c.ID, options)
	if err != nil {
		return nil, err
	}
	r, w := io.Pipe()
	stop := context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		defer frames.Close()
		followed := &followedLog{to: w}
		_, err := stdcopy.StdCopy(followed, followed, frames)
		if err == nil && opts.Follow && opts.Whole && opts.Tail <= 0 {
			err = e.finishLog(ctx, c, followed)
		}
		w.CloseWithError(err)
	}()
	return runner.Redact(logStream{r, frames}, slices.Concat(c.secretVariables(), files, others)...), nil
}

type logStream struct {
	*io.PipeReader
	frames io.Closer
}

func (s logStream) Close() error {
	_ = s.PipeReader.Close()
	return s.frames.Close()
}

func (c *inspected) secretVariables() (values []string) {
	for _, variable := range c.Config.Env {
		if name, value, _ := strings.Cut(variable, "="); slices.Contains(c.Secrets, name) {
			values = append(values, value)
		}
	}
	return values
}

// secretFiles fails if the list cannot be read, since the log could then not be redacted.
func (e *engine) secretFiles(ctx context.Context, c *inspected) (texts []string, err error) {
	if !c.SecretFiles {
		return nil, nil
	}
	file, err := e.CopyFromContainer(ctx, c.ID, client.CopyFromContainerOptions{SourcePath: secretsFile})
	if errdefs.IsNotFound(err) && !containsAny(err.Error(), "no such container: ") {
		return nil, errors.New("it cannot be redacted, since the runner deleted " + secretsFile)
	}
	if err != nil {
		return nil, err
	}
	defer file.Content.Close()
	archive := tar.NewReader(io.LimitReader(file.Content, maxSecretsBytes))
	if _, err := archive.Next(); err != nil {
		return nil, err
	}
	err = json.NewDecoder(archive).Decode(&texts)
	return texts, err
}

// tail returns up to n last lines of c's log, or as many as could be read.
func (e *engine) tail(ctx context.Context, c *inspected, n int) (lines []string) {
	stream, err := e.log(ctx, c, runner.LogOptions{Tail: n})
	if err != nil {
		return nil
	}
	defer stream.Close()
	scanner := bufio.NewScanner(stream)
	scanner.Buffer(nil, 1<<20)
	for len(lines) < n && scanner.Scan() {
		line := scanner.Bytes()
		lines = append(lines, strings.ToValidUTF8(string(line[:min(len(line), tailLineBytes)]), ""))
	}
	return lines
}
