// Standin takes the place of the GitHub Actions runner in tests against package
// githubtest. Build it into an image as /home/runner/run.sh, or run it as it is.
package main

import "github.com/runnerkit/runnerkit/providers/github/githubtest"

func main() { githubtest.StandIn{}.Main() }
