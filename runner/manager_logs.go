package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
)

// RunnerLog returns the named runner's output, with its secrets redacted, or
// [ErrNotFound] once its instance is gone. The stream ends when ctx does.
func (m *Manager) RunnerLog(ctx context.Context, name string, opts LogOptions) (io.ReadCloser, error) {
	m.mu.Lock()
	pools := slices.Clone(m.pools)
	m.mu.Unlock()
	failure := fmt.Errorf("runner %q: %w", name, ErrNotFound)
	for _, p := range pools {
		s := p.currentSettings()
		if !s.owner.Owns(name) {
			continue
		}
		for _, b := range s.backends {
			if b.info.Logs == nil {
				failure = fmt.Errorf("%w: backend %q keeps no logs", ErrInvalid, b.info.Kind)
				continue
			}
			var log io.ReadCloser
			err := guard("read the log", func() (err error) {
				log, err = b.info.Logs.Log(ctx, Ref{Owner: s.owner, Name: name}, opts)
				return err
			})
			if err == nil {
				return log, nil
			} else if !errors.Is(err, ErrNotFound) {
				failure = err
			}
		}
	}
	return nil, failure
}
