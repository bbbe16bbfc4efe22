//go:build !linux

package cgroup

func isWritable(string) bool  { return false }
func isDelegated(string) bool { return false }
