// Package simulation holds only tests. They run the real Manager on the fakes, in
// virtual time, through seeded storms of faults and crashes, and check its
// promises against the fakes' own record.
//
// RUNNERKIT_SEEDS sets the number of seeds, 500 by default, and RUNNERKIT_SEED the
// first. A seed fixes the world and its events, but not the order of goroutines,
// so repeat a failing one with -count.
package simulation
