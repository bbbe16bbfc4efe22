package docker

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/docker/go-units"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/containers"
)

// checkRotation makes log, which was just opened, end with [runner.ErrOutputDropped] if the engine may have
// rotated its beginning away. The engine does not say, but it drops a file only when all the others are full.
func (e *engine) checkRotation(ctx context.Context, c *inspected, log io.ReadCloser) (io.ReadCloser, error) {
	limit := keptAfterRotation(c.HostConfig.LogConfig)
	if limit <= 0 {
		return log, nil
	}
	var size storedSize
	frames, err := e.ContainerLogs(ctx, c.ID, client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true})
	if err == nil {
		defer frames.Close()
		_, err = stdcopy.StdCopy(&size, &size, frames)
	}
	if err != nil {
		log.Close()
		return nil, err
	}
	if int64(size) < limit {
		return log, nil
	}
	return containers.EndLog(log, fmt.Errorf("%w, or may have been: the engine had begun to rotate the log before it was read; raise max-size in LogConfig",
		runner.ErrOutputDropped)), nil
}

// keptAfterRotation returns the least size of a log that has lost a file, or zero if its size tells nothing.
func keptAfterRotation(config container.LogConfig) int64 {
	size, sizeErr := units.FromHumanSize(config.Config["max-size"])
	files, filesErr := strconv.ParseInt(config.Config["max-file"], 10, 64)
	if config.Type != "json-file" || sizeErr != nil || filesErr != nil {
		return 0
	}
	return size * (files - 1)
}

// storedSize adds up the most that the entries written to it can take in the files of the driver json-file.
type storedSize int64

func (s *storedSize) Write(entry []byte) (int, error) {
	*s += storedSize(len(`{"log":"","stream":"stdout","time":"2006-01-02T15:04:05.999999999Z"}` + "\n"))
	for _, b := range entry {
		switch {
		case b >= 0x80, strings.IndexByte("\"\\\n\r", b) >= 0:
			*s += 2
		case b < ' ', strings.IndexByte("<>&", b) >= 0:
			*s += storedSize(len(`\u0000`))
		default:
			*s++
		}
	}
	return len(entry), nil
}
