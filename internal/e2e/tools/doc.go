// Package tools holds the tests that run the real opencode and kilo against a
// scripted model. They have the build tag "tools"; `make test-tools` installs
// both tools and runs them.
package tools
