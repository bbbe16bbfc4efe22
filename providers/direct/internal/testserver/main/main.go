// Main is package testserver as a program, for images.
package main

import "github.com/runnerkit/runnerkit/providers/direct/internal/testserver"

func main() { testserver.Main() }
