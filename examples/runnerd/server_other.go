//go:build !unix

package main

import "math"

func openFileLimit() uint64 { return math.MaxUint64 }
