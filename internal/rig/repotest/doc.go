// Package repotest holds only tests, of rules for the repository as a whole: what
// each package may import, and that the docs' code compiles and their links lead somewhere.
package repotest
