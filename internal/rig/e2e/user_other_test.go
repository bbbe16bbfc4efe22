//go:build !linux

package e2e

import "os/exec"

func (b *bed) dropRoot(*exec.Cmd, ...string) {}
