package process

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// A file that is copied ahead holds a descriptor, so only those are that take the most time.
// In GitHub's runner these are a fifth of the files and seven eighths of the bytes.
const (
	maxAdvanceFiles   = 48
	leastAdvanceBytes = 256 << 10
)

// advanceCopy holds one runner's own copies of the install's largest files, by the path of their source.
// They have no name until they are placed, so no job can find them, and the kernel frees them if this process dies.
type advanceCopy map[string]unnamedFile

type unnamedFile struct {
	*os.File
	// source is the state of the file that was copied, from before the copying.
	source fs.FileInfo
}

// largestFiles returns the files of install that are worth copying ahead, and their total size.
func largestFiles(install string) (paths []string, total int64) {
	sizes := map[string]int64{}
	_ = fs.WalkDir(os.DirFS(install), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && info.Size() >= leastAdvanceBytes {
			path := filepath.Join(install, name)
			paths, sizes[path] = append(paths, path), info.Size()
		}
		return nil
	})
	slices.SortFunc(paths, func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) })
	paths = paths[:min(len(paths), maxAdvanceFiles)]
	for _, path := range paths {
		total += sizes[path]
	}
	return paths, total
}

// copyAhead copies the files at paths to the file system of dir.
func copyAhead(ctx context.Context, paths []string, dir string) (advanceCopy, error) {
	ahead := advanceCopy{}
	for _, path := range paths {
		file, err := copyUnnamed(path, dir)
		if err == nil {
			ahead[path], err = file, ctx.Err()
		}
		if err != nil {
			ahead.discard()
			return nil, err
		}
	}
	return ahead, nil
}

func copyUnnamed(path, dir string) (unnamedFile, error) {
	source, err := os.Stat(path)
	if err != nil {
		return unnamedFile{}, err
	}
	written, err := os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, copyMode(source))
	if err != nil {
		return unnamedFile{}, err
	}
	defer written.Close()
	if err := copyInto(written, path); err != nil {
		return unnamedFile{}, err
	}
	// A program cannot be run while it is open for writing.
	kept, err := os.Open(descriptorPath(written))
	return unnamedFile{kept, source}, err
}

// place gives the copy of from the name to. It reports false if there is none, or if from has changed since.
func (a advanceCopy) place(from, to string) bool {
	file, ok := a[from]
	if !ok {
		return false
	}
	now, err := os.Stat(from)
	if err != nil || !os.SameFile(now, file.source) || changeTime(now) != changeTime(file.source) {
		return false
	}
	return unix.Linkat(unix.AT_FDCWD, descriptorPath(file.File), unix.AT_FDCWD, to, unix.AT_SYMLINK_FOLLOW) == nil
}

func (a advanceCopy) discard() {
	for _, file := range a {
		file.Close()
	}
}

func descriptorPath(file *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(file.Fd())) }

// changeTime moves with a file's content and mode, and no program can set it back.
func changeTime(info fs.FileInfo) syscall.Timespec { return info.Sys().(*syscall.Stat_t).Ctim }
