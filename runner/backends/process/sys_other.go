//go:build !linux && !darwin

package process

import (
	"context"
	"io/fs"
	"os"

	"github.com/runnerkit/runnerkit/runner/backends/process/internal/supervisor"
)

// New and NewElector refuse this system, so these only let the package compile.

func startSelf([]string, *os.ProcAttr) (*os.Process, error) { return nil, supported() }
func socketPair() (ours, theirs *os.File, err error)        { return nil, nil, supported() }
func makeFIFO(string) (*os.File, error)                     { return nil, supported() }
func hasWriter(string) (bool, error)                        { return false, supported() }
func awaitNoWriter(context.Context, string) error           { return supported() }
func writeToReader(string, byte) error                      { return supported() }
func tryLock(*os.File) (bool, error)                        { return false, supported() }
func unlock(*os.File)                                       {}
func freeBytes(string) (free int64, known bool, err error)  { return 0, false, supported() }
func isTrusted(fs.FileInfo) bool                            { return false }
func isOurGroup(fs.FileInfo) bool                           { return false }
func killStrays(context.Context, string) error              { return supported() }
func permissionShift(fs.FileInfo, *supervisor.User) int     { return 0 }
func removeTree(context.Context, string) error              { return supported() }
func checkOwnDirectory(string) error                        { return supported() }
