package process

import (
	"context"
	"os"
	"strings"

	"github.com/runnerkit/runnerkit/runner"
)

// Survey names no owner, since a directory's name holds only its hash.
func (b abilities) Survey(context.Context) ([]runner.Ref, error) {
	entries, err := os.ReadDir(b.config.Dir)
	if err := ignoreMissing(err); err != nil {
		return nil, explain("list runners", err)
	}
	var refs []runner.Ref
	for _, entry := range entries {
		if entry.IsDir() && entry.Name() != cacheDir && !strings.HasSuffix(entry.Name(), leftoverSuffix) {
			refs = append(refs, runner.Ref{Name: entry.Name()})
		}
	}
	return refs, nil
}
