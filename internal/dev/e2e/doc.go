// Package e2e holds the end-to-end tests. Each file in testdata is a transcript
// of real heddle processes; commands_test.go has the words that they add to
// testscript's own.
package e2e
