package main

import "github.com/runnerkit/runnerkit/providers/scalr/scalrtest"

func init() { roles["scalr"] = scalrtest.StandIn{}.Main }
