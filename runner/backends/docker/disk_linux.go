package docker

import "golang.org/x/sys/unix"

func freeBytes(dir string) (free int64, known bool) {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return 0, false
	}
	return int64(stat.Bavail * uint64(stat.Bsize)), true
}
