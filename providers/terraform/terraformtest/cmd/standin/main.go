// Standin stands in for HCP Terraform's agent, against the fake server
// of package terraformtest.
package main

import "github.com/runnerkit/runnerkit/providers/terraform/terraformtest"

func main() { terraformtest.StandIn{}.Main() }
