// Package github provides self-hosted runners for GitHub Actions, on github.com,
// GitHub Enterprise Server and ghe.com.
//
// A [Client] stands for one credential in one repository, organization or
// enterprise. It hands out a [runner.Provider] for each pool, which learns of
// jobs in one of three ways:
//
//   - [Client.ScaleSet] listens to a runner scale set. It is the fastest and the
//     cheapest, and needs no inbound connection.
//   - [Client.NewPoller] reads the queued jobs of repositories.
//   - [Client.WebhookHandler] makes pollers react at once.
//
// Each runner gets a just-in-time config and serves one job. To scale down, its
// registration is deleted first, which GitHub refuses while it has a job.
//
// Package githubtest is a fake GitHub for tests. docs/github.md lists the
// permissions, and the steps to move over from Actions Runner Controller.
package github
