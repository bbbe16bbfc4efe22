//go:build !linux

package docker

// freeBytes knows nothing here, where the engine runs in a virtual machine.
func freeBytes(string) (free int64, known bool) { return 0, false }
