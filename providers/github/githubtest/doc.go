// Package githubtest is a fake GitHub for testing what manages self-hosted runners.
//
// A [Server] speaks the REST API for runners, runs and jobs, App authentication,
// the runner scale set protocol and workflow_job webhooks. It behaves instead of
// replaying: it queues jobs, gives them to runners, refuses to delete a busy one,
// and is strict on credentials, fields, paging and limits. Its [Record] says what
// became of the jobs and what was left behind.
//
// Serve it on a socket, as any http.Handler, or in memory by [Server.Transport],
// which works inside a testing/synctest bubble. As with GitHub, the REST API is at
// the root of api.github.com and api.NAME.ghe.com, and under /api/v3 of any other host.
//
// On a socket it also serves GitHub's own runner, actions/runner, which runs a job's
// [Job.Steps] and reports its result and log. So an image can be tested with no account.
//
// A [StandIn] takes the place of that program. It prints and exits as that
// does, but speaks a protocol of its own, and so works with this fake only.
//
// The fake follows GitHub's documentation and the source of its public clients, and
// GitHub's own client, actions/scaleset, works against it. It was never compared
// with the live service.
package githubtest
