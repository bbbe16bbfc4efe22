// Package dispatchtest tests package direct on the real backends. It is apart from
// that package so that their clients stay out of the go.sum of programs that use it.
package dispatchtest
