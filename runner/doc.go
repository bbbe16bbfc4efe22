// Package runner manages the whole life of self-hosted runners.
//
// A [Manager] runs pools. Each [Pool] joins a [Provider], the service that hands
// out jobs, to a [Backend], the place where runners run, and sizes itself with a
// scaler. The Manager stores nothing: it looks at both sides, joins what it sees
// by runner name, and decides afresh. So it can be killed at any moment, and the
// next Manager of the same name carries on.
//
// It kills no job unless aborted or at a time limit, leaks nothing, touches only
// what carries its name, and gives each failure a [Diagnosis]. Watch it through
// [Manager.Status] and [Manager.Subscribe].
//
// Package runnertest has a fake Backend and the conformance suites for new
// providers and backends.
package runner
