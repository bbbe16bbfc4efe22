//go:build !linux

package process

import (
	"context"
	"errors"
)

// advanceCopy is always empty, since only Linux can give a name to a file that has none.
type advanceCopy struct{}

func largestFiles(string) (paths []string, total int64) { return nil, 0 }

func copyAhead(context.Context, []string, string) (advanceCopy, error) {
	return advanceCopy{}, errors.ErrUnsupported
}

func (advanceCopy) place(_, _ string) bool { return false }
func (advanceCopy) discard()               {}
