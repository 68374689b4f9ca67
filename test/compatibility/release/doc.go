// Package release checks this checkout against the last release: programs that
// were written for the release must still build and pass their tests, and the
// stores that its binary writes must still be usable.
//
// The tests extract the release from the git history, which a source archive or
// a shallow clone lacks. They therefore have the build tag "compatibility", and
// "make compatibility" runs them.
package release
