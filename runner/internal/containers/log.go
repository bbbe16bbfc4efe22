package containers

import (
	"errors"
	"io"
)

// EndLog returns log with fault in place of its [io.EOF]. A nil fault changes nothing.
func EndLog(log io.ReadCloser, fault error) io.ReadCloser {
	if fault == nil {
		return log
	}
	return faultyLog{log, fault}
}

type faultyLog struct {
	io.ReadCloser
	fault error
}

func (l faultyLog) Read(p []byte) (int, error) {
	n, err := l.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		err = l.fault
	}
	return n, err
}
