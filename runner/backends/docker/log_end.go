package docker

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/runnerkit/runnerkit/runner"
)

var errEndUnknown = fmt.Errorf("%w, or may have been: the engine rotated the log, so its end cannot be checked; raise max-size in LogConfig",
	runner.ErrOutputDropped)

// logMark is a place in a log: the count and the checksum of the bytes before it.
type logMark struct {
	bytes int64
	sum   uint32
}

func (m *logMark) pass(data []byte) {
	m.bytes, m.sum = m.bytes+int64(len(data)), crc32.Update(m.sum, crc32.IEEETable, data)
}

// followedLog knows how far it has written a log.
type followedLog struct {
	to      io.Writer
	written logMark
}

func (l *followedLog) Write(data []byte) (int, error) {
	l.written.pass(data)
	return l.to.Write(data)
}

// finishLog writes what a followed stream lacked. When a container exits, Docker 20.10 can end
// that stream as if it were complete, while megabytes are still unread.
func (e *engine) finishLog(ctx context.Context, c *inspected, followed *followedLog) error {
	frames, err := e.ContainerLogs(ctx, c.ID, client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true})
	if err != nil {
		return explain("read the end of the container's log", err)
	}
	defer frames.Close()
	rest := &restOfLog{to: followed.to, from: followed.written}
	if _, err = stdcopy.StdCopy(rest, rest, frames); err == nil && rest.skipped != rest.from {
		return errEndUnknown
	}
	return err
}

// restOfLog takes a log from its start, and writes what lies after a mark.
type restOfLog struct {
	to            io.Writer
	from, skipped logMark
}

func (l *restOfLog) Write(data []byte) (int, error) {
	known := int(min(int64(len(data)), l.from.bytes-l.skipped.bytes))
	if l.skipped.pass(data[:known]); known == len(data) {
		return known, nil
	}
	if l.skipped != l.from {
		return known, errEndUnknown
	}
	n, err := l.to.Write(data[known:])
	return known + n, err
}
