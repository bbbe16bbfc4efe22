// Main is package testserver as a program, for images.
package main

import "github.com/runnerkit/runnerkit/internal/rig/testserver"

func main() { testserver.Main() }
