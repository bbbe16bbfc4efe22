// Standin stands in for Scalr's agent, against the fake server of
// package scalrtest.
package main

import "github.com/runnerkit/runnerkit/providers/scalr/scalrtest"

func main() { scalrtest.StandIn{}.Main() }
