// Package bench holds only benchmarks, of a whole Manager. Each measures its floor
// in the same run. docs/performance.md has the command and the figures.
package bench
