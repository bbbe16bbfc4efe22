package main

import "github.com/runnerkit/runnerkit/providers/terraform/terraformtest"

func init() { roles["terraform"] = terraformtest.StandIn{}.Main }
