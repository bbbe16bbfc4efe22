package cgroup

import (
	"os"

	"golang.org/x/sys/unix"
)

func isWritable(path string) bool { return unix.Access(path, unix.W_OK) == nil }

// isDelegated reports whether the group's manager has handed it over. Root can write
// any group, and so goes by systemd's mark.
func isDelegated(dir string) bool {
	if os.Geteuid() != 0 {
		return isWritable(dir)
	}
	for _, mark := range []string{"trusted.delegate", "user.delegate"} {
		if _, err := unix.Getxattr(dir, mark, nil); err == nil {
			return true
		}
	}
	return false
}
