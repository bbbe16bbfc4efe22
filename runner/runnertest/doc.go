// Package runnertest tests code that is built on package runner.
//
// [TestBackend] and [TestProvider] check an implementation against its contract,
// each in one call.
//
// [Backend] runs instances in memory. With the Provider of package fake, it puts
// a real Manager in a whole simulated world, which runs in virtual time inside
// [testing/synctest].
package runnertest
