// Package plan is the state machine of a pool. Typed inputs go in, and actions and
// events come out. It does no I/O, starts no goroutine and reads no clock, so the
// same inputs always give the same outputs.
//
// Its caller makes passes:
//
//	pool.Step(now, input)         // for each input that has arrived
//	snapshot := pool.Survey(now)  // takes each runner as far as it can go
//	pool.Step(now, Scaled{...})   // the scaler's answer to the snapshot
//	due := pool.Plan(now)         // sizes the pool; the next pass is needed by due
//	output := pool.Take()         // each action's result comes back as an input
//
// To read it, begin with reasons.go, which lists why a runner leaves; evidence.go,
// which says when that is safe; and next.go, which orders a runner's steps. The
// scripts in testdata show them at work.
package plan
