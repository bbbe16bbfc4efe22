// Package fakeserver holds what the public fake servers share: latency, faults
// by operation, call counts, a rate limiter, and an in-memory transport that
// works inside a testing/synctest bubble.
package fakeserver

import "net/http"

// Effect is what a [Fault] does to a call.
type Effect int

// The effects.
const (
	// ErrorBefore answers with an error, and the call takes no effect.
	ErrorBefore Effect = iota
	// ErrorAfter lets the call take effect, and then answers with an error.
	ErrorAfter
	// Hang gives no answer, and the call takes no effect. The connection is
	// dropped when the fault is removed.
	Hang
	// DropBefore closes the connection, and the call takes no effect.
	DropBefore
	// DropAfter lets the call take effect, and closes the connection unanswered.
	DropAfter
)

// Fault spoils calls. The zero value answers every call with status 500.
type Fault struct {
	// Operation names the calls to spoil. Empty means all.
	Operation string
	Effect    Effect
	// Status is that of the error. Zero means 500.
	Status int
	// Header is added to the error.
	Header http.Header
	// Body replaces the service's usual body for Status. A Status below 400 has
	// no usual body, so Status 200 alone gives an empty success.
	Body string
	// Skip is how many matching calls pass before the fault begins.
	Skip int
	// Times is how many calls to spoil. Zero means all, until the fault is removed.
	Times int
	// Probability, if not zero, is the chance that a matching call is spoiled.
	// The draws follow from the server's seed.
	Probability float64
}
